"""Processing of one input, from its file to its committed exports."""

import io
from dataclasses import replace
from typing import NamedTuple

from greenseg.export.output_directory import OutputDirectory
from greenseg.export.record import InputRecord
from greenseg.io.input_spec import InputSpec
from greenseg.pipeline.jobs.fingerprint import compute_fingerprint
from greenseg.pipeline.jobs.image_job import ImageJob
from greenseg.pipeline.jobs.job import Job, add_output_paths, run_job
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.pipeline.jobs.workers import Workers


class BufferedExports(NamedTuple):
    """An input's record and encoded exports, which a cluster's worker returns to the client."""

    record: InputRecord
    contents: dict[str, bytes]  # by export name


def process_input(
    spec: InputSpec, config: JobConfig, directory: OutputDirectory, stem: str, workers: Workers
) -> InputRecord:
    """Segments an input, and writes its exports under `stem`."""
    spec = spec.make_absolute()
    config = replace(config, region_path=config.region_path and config.region_path.absolute())
    fingerprint = compute_fingerprint(spec, config)
    if workers.executor:
        config = config.adapt_to_cluster()
    if buffered := workers.run_task(export_unless_slide, spec, config):
        return commit_exports(spec, buffered, directory, stem, fingerprint)
    from greenseg.pipeline.jobs.slide.job import process_slide

    return process_slide(spec, config, directory, stem, workers)


def export_unless_slide(spec: InputSpec, config: JobConfig) -> BufferedExports | None:
    """Runs an input as one task. Returns None for a slide, whose tiles are separate tasks."""
    model = config.model
    image = config.open_image(spec)
    # The other jobs are imported on use, because imports are most of the time for one small image.
    if config.stack_mode == "3d":
        from greenseg.pipeline.jobs.stack_job import StackJob

        return export_to_memory(StackJob(spec, config, image))
    if model.works_in_tiles and image.header.is_slide:
        return None
    if image.header.scan_regions and model.modality.needs_full_frame:
        from greenseg.pipeline.jobs.scan_region_job import ScanRegionJob

        return export_to_memory(ScanRegionJob(spec, config, image))
    return export_to_memory(ImageJob(spec, config, image))


def export_to_memory(job: Job) -> BufferedExports:
    buffers = {name: io.BytesIO() for name in job.export_names}
    record = run_job(job, buffers)
    return BufferedExports(record, {name: buffer.getvalue() for name, buffer in buffers.items()})


def commit_exports(
    spec: InputSpec,
    buffered: BufferedExports,
    directory: OutputDirectory,
    stem: str,
    fingerprint: str,
) -> InputRecord:
    """Writes the exports atomically, and returns the record with their paths."""
    with directory.open_exports(spec, stem, buffered.contents, fingerprint) as pending:
        paths = directory.get_output_paths(pending)
        for name, content in buffered.contents.items():
            try:
                pending.files[name].write(content)
                pending.files[name].flush()
            except OSError as error:
                path = paths.get(name, directory.path)
                raise OSError(error.errno, error.strerror, str(path)) from error
    return add_output_paths(buffered.record, directory, pending)
