"""Assembles one image from separate files for its channels, its z planes, or both."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from greenseg.box import Box
from greenseg.io.input_spec import FileSet
from greenseg.io.scene import PlaneCoordinates, Scene
from greenseg.pixels import UnsupportedImageError


def combine_scenes(files: FileSet, open_scenes: Callable[[Path], list[Scene]]) -> list[Scene]:
    """Returns the scenes of a file set. Only the files of one z plane are open at a time."""
    is_split_by_channel = len(files.paths[0]) > 1
    is_split_by_z = len(files.paths) > 1

    def get_extents(scenes: list[Scene]) -> list[object]:
        return [(scene.header.levels[1], scene.axis_sizes) for scene in scenes]

    @lru_cache(maxsize=1)
    def open_plane(z: int) -> list[list[Scene]]:
        scenes_by_file = [*map(open_scenes, files.paths[z])]
        for path, scenes in zip(files.paths[z], scenes_by_file, strict=True):
            header = scenes[0].header
            if get_extents(scenes) != (first_extents if z else get_extents(scenes_by_file[0])):
                bounds = header.levels[1]
                raise UnsupportedImageError(
                    f"{path.name} ({bounds.width} x {bounds.height}) differs in size from "
                    f"{files.paths[0][0].name}, expected the same width, height and plane count"
                )
            if (is_split_by_channel and header.channel_count > 1 and not header.is_color) or (
                is_split_by_z and scenes[0].axis_sizes.get("z", 1) > 1
            ):
                raise UnsupportedImageError(
                    f"{path.name} is named as one channel or plane of an image, but contains "
                    "several; to read each file separately, give `pattern='none'`"
                )
        return scenes_by_file

    def read_region(
        scene_index: int, coordinates: PlaneCoordinates, downsample: int, box: Box
    ) -> NDArray:
        scenes_by_file = open_plane(coordinates["z"] if is_split_by_z else 0)
        file_coordinates = {
            axis: 0 if is_split_by_z and axis == "z" else coordinates[axis]
            for axis in scenes_by_file[0][scene_index].axis_sizes
        }
        images = [
            scenes[scene_index].read(file_coordinates, downsample, box) for scenes in scenes_by_file
        ]
        if not is_split_by_channel:
            return images[0]
        pixels = np.empty((box.height, box.width, len(images)), np.result_type(*images))
        for channel, image in enumerate(images):
            is_rgb = image.shape[2] > 2  # A channel may have been saved in its display color.
            pixels[..., channel] = image[..., :3].max(axis=2) if is_rgb else image[..., 0]
        return pixels

    first_extents = get_extents(open_plane(0)[0])
    combined_scenes = []
    for scene_index, scenes in enumerate(zip(*open_plane(0), strict=True)):
        header = scenes[0].header._replace(levels={1: scenes[0].header.levels[1]})
        axis_sizes = scenes[0].axis_sizes
        if is_split_by_channel:
            names = tuple(_get_single_channel_name(scene) for scene in scenes)
            names = names if all(names) and len(set(names)) == len(names) else files.channel_names
            header = header._replace(channel_count=len(scenes), is_color=False, channel_names=names)
        if is_split_by_z:
            header = header._replace(z_step_um=None)
            axis_sizes = axis_sizes | {"z": len(files.paths)}
        combined_scenes.append(Scene(header, axis_sizes, partial(read_region, scene_index)))
    return combined_scenes


def _get_single_channel_name(scene: Scene) -> str:
    """Returns "" unless the scene has exactly one channel and its metadata names it."""
    header = scene.header
    return header.channel_names[0] if header.channel_count == 1 and header.channel_names else ""
