"""Replaces files atomically, so that no reader sees a partially written file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def open_temp_files(
    paths: Iterable[Path], temp_directory: Path | None = None
) -> Iterator[dict[Path, IO[bytes]]]:
    """Opens a hidden temporary file for each path, in `temp_directory` or beside the path.

    If the block raises no exception, every temporary file replaces its path; otherwise none does.
    The block may change the dictionary's keys to change the destination paths.
    """
    temp_files: dict[Path, IO[bytes]] = {}
    try:
        for path in paths:
            temp_files[path] = _make_temp_path(temp_directory or path.parent).open("w+b")
        yield temp_files
        for file in temp_files.values():
            file.close()
        for path, file in temp_files.items():
            Path(file.name).replace(path)
    finally:
        for file in temp_files.values():
            with suppress(OSError):  # On a full disk, the final flush fails too.
                file.close()
            Path(file.name).unlink(missing_ok=True)


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Writes every file before it replaces any. An OSError names the file that failed."""
    path = next(iter(contents))
    try:
        with open_temp_files(contents) as temp_files:
            for path, file in temp_files.items():
                file.write(contents[path])
                file.flush()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def prepare_directory(directory: Path) -> None:
    """Creates `directory` and checks that it is writable, so that a job fails before it starts."""
    test_path = _make_temp_path(directory)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        test_path.touch()
        test_path.unlink()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise ValueError(f"{directory}: cannot write to this directory: {reason}") from error


def _make_temp_path(directory: Path) -> Path:
    return directory / f".{os.urandom(8).hex()}.part"
