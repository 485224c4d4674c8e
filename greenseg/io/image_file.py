"""An image file as a sequence of planes: each plane of each scene, with all its channels."""

import math
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from importlib import import_module
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.io.formats import select_reader, translate_decoder_errors
from greenseg.io.input_spec import FileSet, InputSpec
from greenseg.io.scene import Header, PlaneCoordinates, ReaderOptions, Scene
from greenseg.pixels import UnsupportedImageError, check_size

_thread_cache = threading.local()
_DEFAULT_OPTIONS = ReaderOptions()


class ImageFile:
    """An open file, for use by one thread. It closes when it and its planes are unreferenced.

    Raises OSError if the file cannot be opened, and ValueError if its content is invalid.
    """

    def __init__(
        self, path: Path | FileSet, reader_options: ReaderOptions = _DEFAULT_OPTIONS
    ) -> None:
        self.reader_options = reader_options
        if isinstance(path, FileSet):
            from greenseg.io.file_set import combine_scenes

            self.scenes: list[Scene] = combine_scenes(path, partial(_open_scenes, reader_options))
        else:
            reader = import_module(f"greenseg.io.readers.{select_reader(path)}")
            resources = ExitStack()
            weakref.finalize(self, resources.close)
            with translate_decoder_errors():
                self.scenes = reader.open_scenes(path, reader_options, resources)
        if not self.scenes:
            raise UnsupportedImageError("the file contains no image, expected at least 1 scene")
        plane_counts = (math.prod(self._get_axis_sizes(scene).values()) for scene in self.scenes)
        self._scene_offsets = [0, *accumulate(plane_counts)]

    def _get_axis_sizes(self, scene: Scene) -> dict[str, int]:
        """Returns the sizes of the axes along which planes are indexed."""
        return {
            axis: size
            for axis, size in scene.axis_sizes.items()
            if axis != "z" or not self.reader_options.stack
        }

    def __len__(self) -> int:
        return self._scene_offsets[-1]

    def get_plane(self, plane: int | None = None) -> "ImagePlane":
        """Returns the plane at index `plane`, which counts through all scenes in file order."""
        last_index = len(self) - 1
        if plane is None and last_index:
            message = (
                f"the file holds {len(self)} images; "
                f"pick one with `plane` 0 to {last_index}, or take each with `plane='all'`"
            )
            if any(scene.axis_sizes.get("z", 1) > 1 for scene in self.scenes):
                message += "; a z-stack may also be `plane='max'` or `plane='3d'`"
            raise UnsupportedImageError(message)
        if (plane := plane or 0) > last_index:
            raise UnsupportedImageError(
                f"`plane` is {plane}, but the file has planes 0 to {last_index}"
            )
        scene_index = bisect_right(self._scene_offsets, plane) - 1
        axis_sizes = self._get_axis_sizes(self.scenes[scene_index])
        index_in_scene = plane - self._scene_offsets[scene_index]
        indices = np.unravel_index(index_in_scene, tuple(axis_sizes.values()))
        return ImagePlane(self, scene_index, dict(zip(axis_sizes, map(int, indices), strict=True)))


@dataclass(frozen=True)
class ImagePlane:
    """One plane of a file, whose pixels are read on demand."""

    file: ImageFile
    scene_index: int
    coordinates: PlaneCoordinates

    @property
    def header(self) -> Header:
        return self.file.scenes[self.scene_index].header

    @property
    def position(self) -> PlaneCoordinates:
        """The scene, t and z indices, for those axes on which the file has more than one."""
        axis_sizes = self.file.scenes[self.scene_index].axis_sizes
        scene_position = {"scene": self.scene_index} if len(self.file.scenes) > 1 else {}
        return scene_position | {
            axis: self.coordinates[axis]
            for axis in "tz"
            if axis in self.coordinates and axis_sizes[axis] > 1
        }

    def read(self, downsample: int, box: Box) -> NDArray:
        """Returns a (height, width, channel) array.

        `box` is in the pixels of the level `downsample`, and must lie inside that level.
        """
        planes = (self.read_plane(z, downsample, box) for z in range(self.plane_count))
        return reduce(np.fmin if self.file.reader_options.is_brightfield else np.fmax, planes)

    @property
    def plane_count(self) -> int:
        """The number of z planes that are projected, or that are segmented in 3D."""
        return (
            1
            if "z" in self.coordinates
            else self.file.scenes[self.scene_index].axis_sizes.get("z", 1)
        )

    def read_plane(self, z: int, downsample: int, box: Box) -> NDArray:
        scene = self.file.scenes[self.scene_index]
        with translate_decoder_errors():
            return scene.read(
                {axis: self.coordinates.get(axis, z) for axis in scene.axis_sizes}, downsample, box
            )

    @cached_property
    def pixels(self) -> NDArray:
        """The full-resolution image, in the axis order that `axes` gives."""
        image_box = self.header.levels[1]
        check_size(image_box.height, image_box.width)
        pixels = self.read(1, image_box)
        return pixels[..., 0] if self.axes == "YX" else pixels

    @property
    def axes(self) -> str:
        return "YX" if self.header.channel_count == 1 else "YXS" if self.header.is_color else "YXC"


@dataclass(frozen=True)
class ZStack:
    """A z-stack that is read one plane at a time, as (height, width, channel) arrays."""

    image: ImagePlane

    def __len__(self) -> int:
        return self.image.plane_count

    def __iter__(self) -> Iterator[NDArray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, z: int) -> NDArray:
        image_box = self.image.header.levels[1]
        check_size(image_box.height, image_box.width)
        return self.image.read_plane(z, 1, image_box)


def _open_scenes(options: ReaderOptions, path: Path) -> list[Scene]:
    """Opens one file of a file set. Each scene references the file, which keeps it open."""
    try:
        file = ImageFile(path, options._replace(stack=None, pages_are_channels=False))
    except ValueError as error:
        raise type(error)(f"{path.name}: {error}") from error

    def read_region(
        scene: Scene, coordinates: PlaneCoordinates, downsample: int, box: Box
    ) -> NDArray:
        return file.scenes[file.scenes.index(scene)].read(coordinates, downsample, box)

    return [scene._replace(read=partial(read_region, scene)) for scene in file.scenes]


def read_image(
    path: Path, plane: int | None = None, reader_options: ReaderOptions = _DEFAULT_OPTIONS
) -> ImagePlane:
    return ImageFile(path, reader_options).get_plane(plane)


def open_cached_file(source: InputSpec, reader_options: ReaderOptions) -> ImageFile:
    """Opens `source`, or returns this thread's most recent file if that is the same and unchanged.

    The cache matters because the time to open a stack or a slide is proportional to its size.
    """
    cache_key = (source.files or source.path.absolute(), reader_options, source.read_version())
    if getattr(_thread_cache, "key", None) != cache_key:
        _thread_cache.file = ImageFile(source.files or source.path, reader_options)
        _thread_cache.key = cache_key
    return _thread_cache.file


def clear_file_cache() -> None:
    vars(_thread_cache).clear()
