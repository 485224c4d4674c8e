"""The pipeline's entry point for Python programs."""

import os
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

from greenseg.atomic import prepare_directory
from greenseg.export.record import InputRecord
from greenseg.export.registry import DEFAULT_OUTPUT_DIRECTORY, ExportOptions, parse_export_names
from greenseg.io.file_names import check_pattern
from greenseg.model import Model, load
from greenseg.options import DEFAULT_OPTIONS, SegmentOptions
from greenseg.pipeline.batch import BatchOptions, run_batch
from greenseg.pipeline.jobs.job_config import JobConfig, get_default_model_name, parse_plane
from greenseg.pipeline.jobs.workers import open_workers

PathLike = str | os.PathLike[str]


def process_files(
    inputs: PathLike | Iterable[PathLike],
    output_directory: PathLike = DEFAULT_OUTPUT_DIRECTORY,
    *,
    model: Model | PathLike | None = None,
    export: str | Iterable[str] | None = None,
    plane: int | str | None = None,
    region: PathLike | None = None,
    recursive: bool = False,
    pattern: str | None = None,
    scheduler: str | None = None,
    options: SegmentOptions = DEFAULT_OPTIONS,
    **overrides: Any,
) -> Generator[InputRecord, None, None]:
    """Segments images, slides, stacks and plates, and writes the files that `greenseg run` writes.

    The inputs are processed as the result is iterated. The summary and the table are written when
    the iteration ends. An input that fails has `error` set in its record, and the others continue.

    Args:
        inputs: A path or several, each a file or a directory.
        output_directory: It is created if it is missing.
        model: A Model, or the argument of `load`. The default is "he", or "fluo" for 3D.
        export: The export names, such as ["labels", "csv"]. The default depends on the input.
        plane: The index of an image in a series; "all" for each; or "max" or "3d" for a z-stack.
        region: An annotation file, or a directory whose files are paired with the inputs by name.
        recursive: Includes subdirectories, and mirrors them in the output directory.
        pattern: A regular expression that parses file names, or "none".
        scheduler: The address of a Dask cluster to run on.
        options, **overrides: See `SegmentOptions`. A file's metadata supplies those not given.

    Raises:
        ValueError: An argument is invalid, or the output directory is not writable.

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> from greenseg.synthetic import draw_tile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     Image.fromarray(draw_tile(nuclei=12)[0]).save(f"{directory}/tile.png")
        ...     for record in process_files(directory, f"{directory}/out", pixel_size_um=0.25):
        ...         print(record.results, record.count, sorted(record.outputs))
        tile 12 ['csv', 'labels', 'overlay']
    """
    plane = None if plane is None else parse_plane(str(plane))
    model = get_default_model_name(plane) if model is None else model
    config = JobConfig(
        model if isinstance(model, Model) else load(model),
        options.replace(**overrides),
        ExportOptions(Path(output_directory), parse_export_names(export) if export else None),
        str(model.card.get("name", "")) if isinstance(model, Model) else os.fspath(model),
        plane,
        None if region is None else Path(region),
    )
    config.validate_options()
    if config.options.axes:
        raise ValueError(f"`axes` is {config.options.axes!r}, expected None: each file has its own")
    if pattern is not None:
        check_pattern(pattern)
    prepare_directory(config.exports.output_directory)
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [*map(Path, inputs)]

    def generate_records() -> Generator[InputRecord, None, None]:
        with open_workers(scheduler, config.options.threads) as workers:
            yield from run_batch(paths, config, BatchOptions(recursive, pattern), workers)

    return generate_records()
