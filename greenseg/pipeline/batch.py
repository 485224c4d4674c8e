"""The batch driver: it discovers inputs, calibrates plates, and processes each input in order."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from greenseg.errors import INPUT_ERRORS, format_error
from greenseg.export.output_directory import PLATE_MAP_STEM, TABLE_STEM, OutputDirectory
from greenseg.export.record import InputRecord
from greenseg.export.summary import update_summary
from greenseg.io.image_file import clear_file_cache
from greenseg.io.input_spec import InputSpec
from greenseg.pipeline.discovery import discover_files, iter_input_specs
from greenseg.pipeline.file_grouping import IncompleteFieldError
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.jobs.workers import Workers
from greenseg.pipeline.single_input import process_input
from greenseg.threads import map_ordered

_logger = logging.getLogger("greenseg")


class BatchOptions(NamedTuple):
    recursive: bool = False
    pattern: str | None = None  # a regular expression for file names, or "none"
    always_write_summary: bool = False  # otherwise a single input without regions creates none
    #: Applied to the error message in each record. The command substitutes its flags with this.
    rewrite_error: Callable[[str], str] = str


def run_batch(
    paths: Sequence[Path], config: JobConfig, options: BatchOptions, workers: Workers
) -> Generator[InputRecord, None, None]:
    """Yields the record of each input, and logs each failure to the logger "greenseg".

    The files that describe all inputs are written when the generator is exhausted or closed. The
    output directory must exist.
    """
    discovered = discover_files(paths, config.exports.output_directory, options.recursive)
    for path, error in discovered.errors.items():
        _logger.warning(format_error(error, path))
        message = options.rewrite_error(format_error(error, path, prefix_path=False))
        yield _make_base_record(InputSpec(path), config).replace(error=message)
    yield from _Batch(discovered.subdirectories, config, options, workers).process_inputs()


class _Batch:
    def __init__(
        self,
        subdirectories: Mapping[Path, Path],
        config: JobConfig,
        options: BatchOptions,
        workers: Workers,
    ) -> None:
        self._options = options
        self._workers = workers
        self._specs: list[InputSpec] = []
        self._rejections: dict[InputSpec, str] = {}  # the errors known before any input is read
        for item in iter_input_specs(subdirectories, config, options.pattern):
            if isinstance(item, IncompleteFieldError):
                self._rejections[item.spec] = str(item)
            self._specs.append(item.spec if isinstance(item, IncompleteFieldError) else item)

        output_directory = config.exports.output_directory
        has_table = bool(OutputDirectory(output_directory).get_current_entry(TABLE_STEM))
        self._config = replace(config, exports=replace(config.exports, adds_table_rows=has_table))
        self._has_wells = any("well" in dict(spec.plate_position) for spec in self._specs)
        reserved_stems = [TABLE_STEM] if self._config.exports.writes_table else []
        if self._has_wells:
            reserved_stems.append(PLATE_MAP_STEM)
        self._directory = OutputDirectory(output_directory, self._specs, reserved_stems)
        self._plate_configs: dict[InputSpec, JobConfig] = {}
        self._plate_rejections: set[InputSpec] = set()  # these are logged once for their plate

    def process_inputs(self) -> Iterator[InputRecord]:
        self._log_joined_channels()
        if self._config.model.modality.reads_one_channel and not self._config.options.calibration:
            self._calibrate_plates()
        max_in_flight = self._workers.max_in_flight if len(self._specs) > 1 else 1
        records: dict[InputSpec, InputRecord] = {}
        try:
            results = map_ordered(self._process_input, self._reserve_stems(), max_in_flight)
            for spec, record in zip(self._specs, results, strict=True):
                self._log_outcome(spec, record)
                records[spec] = record.replace(cost=None)  # the tables do not need its memory
                yield record
        finally:
            clear_file_cache()
            self._write_run_files(records)

    def _log_joined_channels(self) -> None:
        file_sets = [spec.files for spec in self._specs if spec.files and spec.files.channel_names]
        if file_sets:
            _logger.warning(
                f"took the files of {', '.join(file_sets[0].channel_names)} as the channels of "
                f"{len(file_sets)} {'fields' if len(file_sets) > 1 else 'field'}; "
                "to take each alone, give `pattern='none'`"
            )

    def _calibrate_plates(self) -> None:
        from greenseg.pipeline.plate_calibration import calibrate_plate, group_by_plate

        for plate in group_by_plate(spec for spec in self._specs if spec not in self._rejections):
            try:
                absolute_specs = [spec.make_absolute() for spec in plate]
                calibration = self._workers.run_task(calibrate_plate, absolute_specs, self._config)
            except INPUT_ERRORS as error:
                message = format_error(error)
                _logger.warning(f"plate {dict(plate[0].plate_position)['plate']}: {message}")
                self._rejections |= dict.fromkeys(plate, message)
                self._plate_rejections.update(plate)
            else:
                plate_config = replace(self._config, plate_calibration=calibration)
                self._plate_configs |= dict.fromkeys(plate, plate_config)

    def _reserve_stems(self) -> Iterator[tuple[InputSpec, str | None]]:
        """Yields each input with its stem, or None if it is rejected. The order fixes the stems."""
        for spec in self._specs:
            stem = None
            try:
                if spec not in self._rejections:
                    stem = self._directory.reserve_stem(spec)
            except (*INPUT_ERRORS, RuntimeError) as error:
                self._rejections[spec] = format_error(error)
            yield spec, stem

    def _process_input(self, item: tuple[InputSpec, str | None]) -> InputRecord:
        spec, stem = item
        record = _make_base_record(spec, self._config)
        if stem is None:
            record = record.replace(error=self._options.rewrite_error(self._rejections[spec]))
        else:
            try:
                config = self._plate_configs.get(spec, self._config)
                processed = process_input(spec, config, self._directory, stem, self._workers)
                record = record.replace(**processed.to_dict())
            except INPUT_ERRORS as error:
                message = format_error(error, spec.path.absolute(), prefix_path=False)
                record = record.replace(results=stem, error=self._options.rewrite_error(message))
        return record.replace(**dict(spec.plate_position))

    def _log_outcome(self, spec: InputSpec, record: InputRecord) -> None:
        if record.error is not None:
            if spec not in self._plate_rejections:
                _logger.warning(f"{spec}: {record.error}")
        elif record.results != spec.stem:
            _logger.warning(
                f"{spec}: files named {spec.stem} belong to another input, have been changed or "
                f"are open, so these results are named {record.results}"
            )

    def _write_run_files(self, records: Mapping[InputSpec, InputRecord]) -> None:
        directory = self._directory
        create_summary = (
            self._options.always_write_summary
            or len(self._specs) > 1
            or bool(self._config.region_path or self._config.options.regions)
        )
        rows = update_summary(directory, records, create_summary)
        paths = []
        if self._config.exports.writes_table:
            from greenseg.export.table import update_table

            paths.append(update_table(directory, records))
        if self._has_wells and rows:
            from greenseg.export.plate_map import render_plate_page

            with (
                directory.acquire_lock(),
                directory.open_run_file(PLATE_MAP_STEM, ".html", {}) as file,
            ):
                file.write(render_plate_page(rows))
            paths.append(directory.get_run_file_path(PLATE_MAP_STEM))
        if paths:
            _logger.info(f"wrote {', '.join(map(str, paths))}")


def _make_base_record(spec: InputSpec, config: JobConfig) -> InputRecord:
    return InputRecord().replace(input=str(spec.path), plane=spec.plane, model=config.model_name)
