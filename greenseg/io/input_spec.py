"""The identity of one input: its files, its plane and its position on a plate."""

import os
import zlib
from pathlib import Path
from typing import NamedTuple

#: Marks the files that greenseg exports, so that readers can recognize them.
GENERATOR_TAG = "greenseg source"
#: Ordered (column name, value) pairs.
NamedValues = tuple[tuple[str, str | int], ...]


class FileSet(NamedTuple):
    paths: tuple[tuple[Path, ...], ...]  # indexed by plane, then by channel
    channel_names: tuple[str, ...]  # parsed from the file names


class InputSpec(NamedTuple):
    """An input: a file, one plane of a file, or a set of files that form one image."""

    path: Path
    plane: int | None = None
    files: FileSet | None = None  # `path` is the first of them
    name: str = ""  # the results' stem with any subdirectories, if it is not the file's stem
    plate_position: NamedValues = ()  # the plate, well, field, time and z
    original_path: str = ""  # the path as the user spelled it, set by make_absolute

    def __str__(self) -> str:
        return str(self.path) + ("" if self.plane is None else f" (plane {self.plane})")

    def make_absolute(self) -> "InputSpec":
        files = self.files and self.files._replace(
            paths=tuple(tuple(path.absolute() for path in plane) for plane in self.files.paths)
        )
        return self._replace(path=self.path.absolute(), files=files, original_path=str(self.path))

    def read_version(self) -> str:
        """Returns a text that changes when the size or the modification time of any file does."""
        paths = [path for row in self.files.paths for path in row] if self.files else [self.path]
        return "-".join(f"{stat.st_size}-{stat.st_mtime_ns}" for stat in map(Path.stat, paths))

    @property
    def title(self) -> str:
        """The name without directories, for pages that users may share."""
        return str(self._replace(path=Path(Path(self.name).name if self.files else self.path.name)))

    @property
    def stem(self) -> str:
        return (self.name or self.path.stem) + ("" if self.plane is None else f"-plane{self.plane}")

    @property
    def file_id(self) -> str:
        """A hash of the resolved path, which output directories store instead of the path."""
        name = os.fsencode(os.path.normcase(self.path.parent.resolve() / self.path.name))
        return f"{zlib.crc32(name):08x}{zlib.crc32(name[::-1]):08x}"

    @property
    def id(self) -> str:
        return self.file_id + ("" if self.plane is None else f"-{self.plane}")
