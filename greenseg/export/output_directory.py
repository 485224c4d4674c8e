"""An output directory. Its manifest records what was written, so no other file is replaced."""

import itertools
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import locket

from greenseg.atomic import open_temp_files, write_atomically
from greenseg.export.registry import TABLE_EXPORT, get_suffixes
from greenseg.io.input_spec import InputSpec

INCOMPLETE_MARKER = ".incomplete"  # precedes the suffixes of a slide with unreadable tiles
# The stems of the files that describe all inputs.
SUMMARY_STEM = "summary"
TABLE_STEM = "objects"
PLATE_MAP_STEM = "plate"
_CHECKSUM_BLOCK_BYTES = 2**20


@dataclass(eq=False, repr=False)
class PendingExports:
    """The temporary files of one input. The stem is final only after they are committed."""

    stem: str
    files: dict[str, IO[bytes]]  # by export name
    is_complete: bool = True

    def get_suffixes(self) -> dict[str, str]:
        marker = "" if self.is_complete else INCOMPLETE_MARKER
        suffixes = get_suffixes()
        return {name: marker + suffixes[name] for name in self.files if name in suffixes}


class OutputDirectory:
    """The directory of a run's results. Several processes may write to it at once.

    Args:
        path: The directory.
        inputs: The inputs of this run, whose stems are not assigned to any other input.
        reserved_stems: The stems of further files that this run writes.
    """

    def __init__(
        self, path: Path, inputs: Iterable[InputSpec] = (), reserved_stems: Iterable[str] = ()
    ) -> None:
        self.path = path
        self.manifest_directory = path / ".greenseg"
        # Stems are case-folded, because many file systems ignore case.
        self._input_stems = {spec.stem.casefold() for spec in inputs}
        self._reserved_stems = {SUMMARY_STEM, *reserved_stems}
        self._all_suffixes = [
            marker + suffix
            for marker in ("", INCOMPLETE_MARKER)
            for suffix in get_suffixes().values()
        ]

    def acquire_lock(self, name: str = "folder") -> AbstractContextManager:
        self.manifest_directory.mkdir(exist_ok=True)
        return locket.lock_file(self.manifest_directory / f"{name}.lock")

    def read_manifest(self, stem: str) -> dict[str, Any]:
        try:
            return json.loads((self.manifest_directory / f"{stem}.json").read_bytes())
        except (FileNotFoundError, ValueError):  # a power failure can leave an empty file
            return {}

    def write_manifest(self, stem: str, entry: dict[str, Any]) -> None:
        (self.manifest_directory / stem).parent.mkdir(parents=True, exist_ok=True)
        write_atomically({self.manifest_directory / f"{stem}.json": json.dumps(entry).encode()})

    def get_current_entry(self, stem: str) -> dict[str, Any]:
        """Returns the manifest entry of a run-level file, or {} if that file no longer exists."""
        entry = self.read_manifest(stem)
        return entry if "name" in entry and (self.path / entry["name"]).exists() else {}

    def get_run_file_path(self, stem: str) -> Path:
        return self.path / self.read_manifest(stem)["name"]

    @contextmanager
    def open_run_file(self, stem: str, suffix: str, entry: dict[str, Any]) -> Iterator[IO[bytes]]:
        """Replaces a run-level file. If the user has modified it, the next free name is used."""
        previous = self.get_current_entry(stem)
        checksums = {previous["name"]: previous["sum"]} if previous else {}
        names = itertools.chain(
            [stem + suffix], (f"{stem}-{n}{suffix}" for n in itertools.count(2))
        )
        name = next(name for name in names if is_replaceable(self.path / name, checksums.get(name)))
        path = self.path / name
        try:
            with open_temp_files([path]) as temp_files:
                yield temp_files[path]
                checksum = compute_checksum(temp_files[path])
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        self.write_manifest(stem, entry | {"name": name, "sum": checksum})

    def get_table_rows_path(self, spec: InputSpec) -> Path:
        """Returns the file that stores an input's rows of the run's table."""
        return self.manifest_directory / "rows" / f"{spec.id}.csv"

    def reserve_stem(self, spec: InputSpec) -> str:
        """Returns `tile`, or `tile-2` and so on if another input or the user has that stem."""
        numbered_stems = (f"{spec.stem}-{number}" for number in itertools.count(2))
        fallbacks = (stem for stem in numbered_stems if stem.casefold() not in self._input_stems)
        stem = next(
            candidate
            for candidate in itertools.chain([spec.stem], fallbacks)
            if candidate.casefold() not in self._reserved_stems
            and self._is_available(candidate, spec)
        )
        self._reserved_stems.add(stem.casefold())
        return stem

    def get_output_paths(self, pending: PendingExports) -> dict[str, Path]:
        suffixes = pending.get_suffixes()
        return {name: self.path / (pending.stem + suffix) for name, suffix in suffixes.items()}

    @contextmanager
    def open_exports(
        self,
        spec: InputSpec,
        stem: str,
        export_names: Iterable[str],
        fingerprint: str,
        temp_directory: Path | None = None,
    ) -> Iterator[PendingExports]:
        """Opens temporary files, which replace the input's exports if the block succeeds.

        A previous export that is not rewritten is kept only if it has the same `fingerprint`.
        """
        suffixes = get_suffixes()
        paths = {
            name: self.get_table_rows_path(spec)
            if name == TABLE_EXPORT
            else self.path / (stem + suffixes[name])
            for name in export_names
        }
        for parent in {path.parent for path in paths.values()} - {self.path}:
            parent.mkdir(parents=True, exist_ok=True)
        # The lock is entered in the outer context, so that it is held while the files are renamed.
        with (
            ExitStack() as outer_context,
            open_temp_files(paths.values(), temp_directory) as temp_files,
        ):
            pending = PendingExports(stem, {name: temp_files[path] for name, path in paths.items()})
            yield pending
            checksums = {
                suffix: compute_checksum(pending.files[name])
                for name, suffix in pending.get_suffixes().items()
            }
            outer_context.enter_context(self.acquire_lock())
            if not self._is_available(stem, spec):  # another run or the user has written there
                pending.stem = self.reserve_stem(spec)
            temp_files.clear()
            for name, path in (paths | self.get_output_paths(pending)).items():
                temp_files[path] = pending.files[name]
            checksums = self._remove_stale_exports(pending.stem, fingerprint, checksums) | checksums
            entry = {"input": spec.id, "made_from": fingerprint, "files": checksums}
            self.write_manifest(pending.stem, entry)

    def _remove_stale_exports(
        self, stem: str, fingerprint: str, new_checksums: dict[str, int]
    ) -> dict[str, int]:
        """Deletes the previous exports that are out of date, and returns the others' checksums."""
        previous = self.read_manifest(stem)
        current_checksums = {}
        for suffix, checksum in previous.get("files", {}).items():
            if previous["made_from"] == fingerprint and not suffix.startswith(INCOMPLETE_MARKER):
                current_checksums[suffix] = checksum
            elif suffix in self._all_suffixes and suffix not in new_checksums:
                (self.path / (stem + suffix)).unlink(missing_ok=True)
        return current_checksums

    def _is_available(self, stem: str, spec: InputSpec) -> bool:
        entry = self.read_manifest(stem)
        checksums = entry.get("files", {}) if entry.get("input") == spec.id else {}
        return all(
            is_replaceable(self.path / (stem + suffix), checksums.get(suffix))
            for suffix in self._all_suffixes
        )


def is_replaceable(path: Path, recorded_checksum: int | None) -> bool:
    """Returns whether the file is absent, or is unmodified and not locked by another program."""
    if recorded_checksum is None or not path.is_file():
        return not path.exists()
    if sys.platform == "win32":
        try:
            path.rename(path)
        except PermissionError:  # a spreadsheet or a viewer has the file open
            return False
    with path.open("rb") as file:
        return compute_checksum(file) == recorded_checksum


def compute_checksum(file: IO[bytes]) -> int:
    file.seek(0)
    checksum = 0
    while block := file.read(_CHECKSUM_BLOCK_BYTES):
        checksum = zlib.crc32(block, checksum)
    return checksum
