"""Discovery of a run's inputs from the paths that a user gives."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from greenseg.errors import INPUT_ERRORS
from greenseg.export.registry import is_export_file
from greenseg.io.discovery import is_image, list_entries
from greenseg.io.formats import is_zarr, select_reader
from greenseg.io.image_file import ImageFile, open_cached_file
from greenseg.io.input_spec import InputSpec
from greenseg.pipeline.file_grouping import IncompleteFieldError, group_files
from greenseg.pipeline.jobs.job_config import JobConfig

_MULTI_FILE_READERS = ("tiff", "dicom")  # their scenes may span several files
_MAX_LISTED_NAME_COUNT = 3
_READ_ERRORS = (OSError, ValueError, MemoryError, ImportError)
_logger = logging.getLogger("greenseg")


class DiscoveredFiles(NamedTuple):
    subdirectories: dict[Path, Path]  # for each file, the subdirectory of its results
    errors: dict[Path, Exception]  # for each given path that could not be expanded


def discover_files(
    paths: Sequence[Path], output_directory: Path, recursive: bool
) -> DiscoveredFiles:
    """Expands the directories among `paths` into their image files."""
    discovered = DiscoveredFiles({}, {})
    for path in paths:
        try:
            path.parent.resolve()  # raises RuntimeError for a loop of symbolic links
            if path.is_dir() and not is_zarr(path):
                # The results of several trees are separated by the names of their roots.
                root = Path(path.resolve().name if recursive and len(paths) > 1 else "")
                files = _expand_directory(path, output_directory, recursive)
                discovered.subdirectories.update({file: root / files[file] for file in files})
            else:
                discovered.subdirectories[path] = Path()
        except (*INPUT_ERRORS, RuntimeError) as error:
            discovered.errors[path] = error
    return discovered


def list_images(directory: Path) -> tuple[list[Path], list[Path]]:
    """Returns the directory's images and its other entries, without exports and hidden files."""
    images: list[Path] = []
    other_entries: list[Path] = []
    for path in list_entries(directory):
        if not is_export_file(path):
            (images if is_image(path) else other_entries).append(path)
    return images, other_entries


def iter_input_specs(
    subdirectories: Mapping[Path, Path], config: JobConfig, pattern: str | None
) -> Iterator[InputSpec | IncompleteFieldError]:
    """Yields each input once: files are deduplicated, grouped into fields, and split by plane."""
    if not pattern:
        pattern = None if config.model.modality.reads_one_channel else "none"
    unique_files = {
        path: subdirectories[path] for path in _deduplicate_files(subdirectories, config)
    }
    for spec in group_files(unique_files, pattern, join_planes=bool(config.stack_mode)):
        if isinstance(spec, IncompleteFieldError):
            yield spec
        elif not isinstance(config.plane, str):
            yield spec._replace(plane=config.plane)
        else:
            plane_count = 1
            with suppress(*_READ_ERRORS):  # the error recurs when the input is processed
                plane_count = len(open_cached_file(spec, config.make_reader_options(plane=0)))
            planes = range(plane_count) if plane_count > 1 else [None]
            yield from (spec._replace(plane=plane) for plane in planes)


def _deduplicate_files(subdirectories: Mapping[Path, Path], config: JobConfig) -> Iterator[Path]:
    """Yields the first of the paths that are the same file, or that hold the same scenes."""
    path_by_id: dict[str, Path] = {}
    for path in subdirectories:
        path_by_id.setdefault(InputSpec(path).file_id, path)
    reader_options = config.make_reader_options(None if config.plane is None else 0)
    visited_sets: set[tuple[str | None, ...]] = set()
    for path in path_by_id.values():
        with suppress(*_READ_ERRORS):  # the error recurs when the input is processed
            if len(path_by_id) > 1 and select_reader(path) in _MULTI_FILE_READERS:
                scenes = ImageFile(path, reader_options).scenes
                set_names = tuple(scene.header.file_set_id for scene in scenes)
                if all(set_names) and set_names in visited_sets:
                    continue
                visited_sets.add(set_names)
        yield path


def _expand_directory(root: Path, output_directory: Path, recursive: bool) -> dict[Path, Path]:
    """Returns each image with its directory relative to `root`."""
    files: dict[Path, Path] = {}
    skipped: list[Path] = []
    for directory in _walk_directories(root, output_directory) if recursive else [root]:
        images, other_entries = list_images(directory)
        files |= dict.fromkeys(images, directory.relative_to(root))
        skipped += [
            path
            for path in other_entries
            if not (path.is_dir() and (recursive or path.samefile(output_directory)))
        ]
    if skipped:
        listed = skipped[:_MAX_LISTED_NAME_COUNT]
        names = ", ".join(f"{path.name}/" if path.is_dir() else path.name for path in listed)
        if len(skipped) > len(listed):
            names += f" and {len(skipped) - len(listed)} more"
        _logger.warning(f"{root}: skipped subdirectories, thumbnails and other files: {names}")
    if not files:
        message = "the directory holds no images or slides"
        if any(path.is_dir() for path in skipped):
            message += "; for its subdirectories, give `recursive`"
        raise ValueError(message)
    return files


def _walk_directories(root: Path, output_directory: Path) -> Iterator[Path]:
    """Yields `root` and each directory below it once, except hidden, Zarr and output ones."""
    visited = {output_directory.resolve()} - {root.resolve()}
    stack = [root]
    while stack:
        directory = stack.pop()
        if (resolved := directory.resolve()) not in visited:
            visited.add(resolved)
            yield directory
            entries = reversed(list_entries(directory))
            stack += [path for path in entries if path.is_dir() and not is_zarr(path)]
