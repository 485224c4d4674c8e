"""A disk-backed list, which keeps training's memory use independent of the size of its data."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class Spool(Sequence[T]):
    """Each lookup returns a new copy. The file is anonymous, so it cannot outlive the process."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: list[int] = []
        self._lock = threading.Lock()
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        with self._lock:
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            try:
                pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                message = (
                    f"{error.strerror}; training writes its crops to this temporary directory; "
                    "set TMPDIR to use another one"
                )
                raise OSError(error.errno, message, tempfile.gettempdir()) from error

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: Any) -> Any:
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)


class Subset(Sequence[T]):
    """A lazy view of the elements of `items` at `indices`."""

    def __init__(self, items: Sequence[T], indices: Sequence[int]) -> None:
        self._items = items
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._items[self._indices[index]]
