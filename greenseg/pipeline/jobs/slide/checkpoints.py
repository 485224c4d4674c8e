"""Storage of finished tiles, so that an interrupted run resumes where it stopped."""

import hashlib
import io
import json
import shutil
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from greenseg.atomic import write_atomically
from greenseg.outlines import Outlines
from greenseg.pipeline.jobs.slide.tile_task import TileObjects, TileResult, TileSegmentation

_FORMAT_VERSION = 2
_OUTLINE_KEYS = ("ids", "starts", "vertices")


class Checkpoints:
    """The tiles of one input. Those of another file version, model or option are deleted.

    Args:
        parent_directory: A directory that belongs to this input alone.
        cache_key: Everything that determines the tiles' results. Its repr is hashed.
    """

    def __init__(self, parent_directory: Path, cache_key: object) -> None:
        key_text = ascii((cache_key, version("greenseg"), _FORMAT_VERSION))
        self._parent_directory = parent_directory
        self.directory = parent_directory / hashlib.sha256(key_text.encode()).hexdigest()[:16]
        self._restitched_indices: set[int] = set()
        if not self.directory.is_dir():
            self.delete_all()
        self.directory.mkdir(parents=True, exist_ok=True)
        for temp_file in self.directory.glob(".*.part"):
            temp_file.unlink()

    def save_tile(self, index: int, result: TileResult) -> None:
        arrays = {"preview": result.preview}
        if segmentation := result.segmentation:
            arrays |= _pack_objects(segmentation.objects)
            arrays["tissue_areas_px"] = segmentation.tissue_areas_px
            arrays["metadata"] = np.array(json.dumps([segmentation.warnings, segmentation.cost]))
        self._write_arrays(f"{index}.npz", arrays)

    def load_tile(self, index: int) -> TileResult | None:
        """Returns None if the tile's file is missing or corrupt, as after a power failure."""
        try:
            arrays = self._read_arrays(f"{index}.npz")
        except (FileNotFoundError, EOFError, ValueError, BadZipFile):
            return None
        if "metadata" not in arrays:
            return TileResult(arrays["preview"], None)
        warnings, cost = json.loads(str(arrays["metadata"]))
        objects = _unpack_objects(arrays)
        segmentation = TileSegmentation(objects, arrays["tissue_areas_px"], warnings, cost)
        return TileResult(arrays["preview"], segmentation)

    def save_stitched_objects(self, index: int, objects: TileObjects) -> None:
        """Stores objects that stitching has changed, without replacing the tile's own result."""
        self._write_arrays(f"{index}.stitched.npz", _pack_objects(objects))
        self._restitched_indices.add(index)

    def load_stitched_objects(self, index: int) -> TileObjects:
        """Returns the final objects of a tile that this run has stitched."""
        suffix = ".stitched.npz" if index in self._restitched_indices else ".npz"
        return _unpack_objects(self._read_arrays(f"{index}{suffix}"))

    def delete_all(self) -> None:
        shutil.rmtree(self._parent_directory, ignore_errors=True)

    def _write_arrays(self, name: str, arrays: Mapping[str, NDArray]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        write_atomically({self.directory / name: buffer.getvalue()})

    def _read_arrays(self, name: str) -> dict[str, NDArray]:
        with (self.directory / name).open("rb") as file, np.load(file) as archive:
            return dict(archive)


def _pack_objects(objects: TileObjects) -> dict[str, NDArray]:
    arrays: dict[str, NDArray] = {"values": objects.values}
    for prefix, outlines in (("", objects.outlines), ("cell_", objects.cell_outlines)):
        if outlines is not None:
            for key, array in zip(_OUTLINE_KEYS, outlines.get_arrays(), strict=True):
                arrays[prefix + key] = array
    return arrays


def _unpack_objects(arrays: Mapping[str, NDArray]) -> TileObjects:
    def unpack_outlines(prefix: str) -> Outlines:
        return Outlines(*(arrays[prefix + key] for key in _OUTLINE_KEYS))

    cell_outlines = unpack_outlines("cell_") if "cell_ids" in arrays else None
    return TileObjects(arrays["values"], unpack_outlines(""), cell_outlines)
