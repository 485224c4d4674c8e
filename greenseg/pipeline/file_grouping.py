"""Grouping of files into fields of view, and their positions on a plate."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from greenseg.channels import is_nuclear_channel
from greenseg.io.file_names import ParsedName, parse_name
from greenseg.io.input_spec import FileSet, InputSpec


class IncompleteFieldError(ValueError):
    def __init__(self, spec: InputSpec, missing_part: str) -> None:
        super().__init__(f"this field has no file for {missing_part}")
        self.spec = spec


class _Plate(NamedTuple):
    directory: Path
    prefix: str  # the part of each file name before the well


def group_files(
    subdirectories: Mapping[Path, Path], pattern: str | None, join_planes: bool
) -> Iterator[InputSpec | IncompleteFieldError]:
    """Yields an input for each field of view.

    Args:
        subdirectories: For each file, the subdirectory of the output directory for its results.
        pattern: The user's regular expression for file names, or None for the known conventions.
        join_planes: Whether files that differ only in z form one input.
    """
    names = {path: parse_name(path, pattern) for path in subdirectories}
    plates = _find_plates(names, has_user_pattern=pattern is not None)
    joined_parts = ("channel", "z") if join_planes else ("channel",)
    fields: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
    channel_sets: dict[object, set[str]] = defaultdict(set)  # by plate, or else by field
    for path, name in names.items():
        key = path.parent, name.get_common_stem(*joined_parts), path.suffix
        fields[key].append(path)
        channel_sets[plates.get(path, key)].add(name.parts.get("channel", ""))
    builder = _InputBuilder(names, subdirectories, plates, join_planes)
    for key, paths in fields.items():
        channels = sorted(channel_sets[plates.get(paths[0], key)] - {""}, key=_get_sort_key)
        join_channels = len(channels) > 1 and (pattern is not None or _are_channel_names(channels))
        groups: dict[str | None, list[Path]] = defaultdict(list)  # None has the joined channels
        for path in paths:  # a file without a channel may be a composite, and stays separate
            channel = names[path].parts.get("channel", "")
            groups[None if join_channels and channel else channel].append(path)
        for group_key, group in groups.items():
            yield from builder.build_inputs(group, channels if group_key is None else [])


class _InputBuilder(NamedTuple):
    names: Mapping[Path, ParsedName]
    subdirectories: Mapping[Path, Path]
    plates: Mapping[Path, _Plate]
    join_planes: bool

    def build_inputs(
        self, paths: list[Path], channels: list[str]
    ) -> Iterator[InputSpec | IncompleteFieldError]:
        """Joins `paths` over `channels` and z if they form a grid, or yields each separately."""
        path_by_slot = {}
        for path in paths:
            parts = self.names[path].parts
            z = parts.get("z", "") if self.join_planes else ""
            path_by_slot[z, parts.get("channel", "") if channels else ""] = path
        planes = sorted({z for z, _ in path_by_slot}, key=_get_sort_key)
        is_stack = len(planes) > 1 and all(planes)
        if len(path_by_slot) < len(paths) or not (channels or is_stack):
            yield from (self._make_spec(path, path.stem) for path in paths)
            return
        joined_parts = ["channel"] if channels else []
        if self.join_planes:
            joined_parts.append("z")
        stem = self.names[paths[0]].get_common_stem(*joined_parts)
        slots = [[(z, channel) for channel in channels or [""]] for z in planes]
        if missing_slots := [slot for row in slots for slot in row if slot not in path_by_slot]:
            z, channel = missing_slots[0]
            labels = (("channel", channel), ("plane", z))
            missing_part = " of ".join(f"{axis} {value}" for axis, value in labels if value)
            yield IncompleteFieldError(self._make_spec(paths[0], stem), missing_part)
            return
        grid = tuple(tuple(path_by_slot[slot] for slot in row) for row in slots)
        channel_parts = [self.names[path].parts for path in grid[0]] if channels else []
        channel_names = tuple(
            parts.get("name", "").strip("-_ ") or parts["channel"] for parts in channel_parts
        )
        yield self._make_spec(grid[0][0], stem, FileSet(grid, channel_names))

    def _make_spec(self, path: Path, stem: str, files: FileSet | None = None) -> InputSpec:
        position: dict[str, str | int] = {}
        subdirectory = self.subdirectories[path]
        if plate := self.plates.get(path):
            plate_path = subdirectory if plate.directory == path.parent else subdirectory.parent
            plate_name = "/".join(filter(None, [*plate_path.parts, plate.prefix]))
            position["plate"] = plate_name or plate.directory.resolve().name
        for part in ("well", "field", "time") + (() if self.join_planes else ("z",)):
            text = self.names[path].parts.get(part)
            if text and (position or (files and part != "well")):
                position[part] = int(text) if text.isdecimal() else text
        return InputSpec(path, None, files, (subdirectory / stem).as_posix(), (*position.items(),))


def _get_sort_key(text: str) -> list[object]:
    """Sorts a nuclear stain first, and numbers by their value."""
    tokens = re.split(r"(\d+)", text.casefold())
    return [
        not is_nuclear_channel(text),
        *(int(token) if index % 2 else token for index, token in enumerate(tokens)),
    ]


def _are_channel_names(names: list[str]) -> bool:
    """Distinguishes channels from days, weeks and constructs, which seldom start at their index."""
    if match := re.fullmatch(r"(?i)(w|ch|d|c)(\d+)", names[0]):
        return int(match[2]) <= {"d": 0, "w": 1}.get(match[1].lower(), 9)
    return any(is_nuclear_channel(name) or " - " in name for name in names)


def _find_plates(names: Mapping[Path, ParsedName], has_user_pattern: bool) -> dict[Path, _Plate]:
    """Returns the plate of each file in a well. A name such as M01 alone may be a specimen's."""
    candidates: dict[_Plate, list[Path]] = defaultdict(list)
    for path, name in names.items():
        if "well" in name.parts:
            is_time_point = re.fullmatch(r"TimePoint_\d+", path.parent.name)
            directory = path.parent.parent if is_time_point else path.parent
            candidates[_Plate(directory, name.well_prefix)].append(path)
    return {
        path: plate
        for plate, paths in candidates.items()
        if has_user_pattern
        or any({"field", "channel"} & set(names[path].parts) for path in paths)
        or _spans_rows_and_columns(names[path].parts["well"] for path in paths)
        for path in paths
    }


def _spans_rows_and_columns(wells: Iterable[str]) -> bool:
    rows, columns = zip(*((well[:-2], well[-2:]) for well in wells), strict=True)
    return len(set(rows)) > 1 and len(set(columns)) > 1
