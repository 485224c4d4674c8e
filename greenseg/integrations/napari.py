"""The napari plugin's two widgets. Both run their work on a background thread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import napari
import numpy as np
from magicgui import magic_factory
from napari.layers import Image, Labels, Shapes
from napari.qt.threading import create_worker
from napari.utils.notifications import show_error, show_info
from numpy.typing import NDArray

import greenseg
from greenseg.pipeline.jobs.pixel_size import validate_pixel_size
from greenseg.pixels import check_size

PlaneIndex = tuple[int | slice, ...]  # selects one plane of a layer's data
_MODEL_WIDGET = {"choices": greenseg.shipped_models(), "value": "he"}
_MODEL_FILE_WIDGET = {"filter": "*.gsm", "tooltip": "A model file, used instead of the model above"}


class _LabelsSource(NamedTuple):
    """The input from which a labels layer was segmented."""

    image: Image
    plane_index: PlaneIndex
    pixel_size_um: float | None


@magic_factory(
    call_button="Segment",
    model=_MODEL_WIDGET,
    model_file=_MODEL_FILE_WIDGET,
    pixel_size_um={"step": 0.001, "max": 2000, "tooltip": "0: the layer's scale, if it has units"},
    diameter_px={"tooltip": "0: estimated from the image"},
    solids={"tooltip": "Fluorescence: all planes along the last slider, as nuclei in 3D"},
)
def segment_widget(
    viewer: napari.Viewer,
    image: Image,
    model: str,
    model_file: Path = Path(),
    pixel_size_um: float = 0,
    diameter_px: float = 0,
    solids: bool = False,
) -> None:
    if image is None:
        return show_error("greenseg: open an image first")
    axis_offset = viewer.dims.ndim - image.ndim
    displayed_axes = tuple(sorted(axis - axis_offset for axis in viewer.dims.displayed))
    if len(displayed_axes) != 2 or displayed_axes[0] < 0:
        return show_error("greenseg: show two of the image's axes, in the 2D view")
    plane_index = _get_displayed_plane(viewer, image, displayed_axes)
    slider_axes = [axis for axis in range(image.ndim) if axis not in displayed_axes]
    if solids and not slider_axes:
        return show_error(f"greenseg: solids need a stack, but the image has {image.ndim} axes")
    layer_size_um = _get_pixel_size_um(image, displayed_axes)

    def segment_stack() -> tuple[greenseg.Solids, NDArray]:
        loaded_model = _load_model(model, model_file)
        z_axis = slider_axes[-1]
        z_step_um = _get_pixel_size_um(image, (z_axis, z_axis))
        result = loaded_model.segment_stack(
            _LayerStack(image, plane_index, z_axis),
            pixel_size_um or loaded_model.accept_pixel_size(layer_size_um),
            z_step_um[0] if z_step_um else None,
            diameter_px or None,
        )
        z_position = sorted([*displayed_axes, z_axis]).index(z_axis)
        return result, np.moveaxis(result.labels, 0, z_position)

    def segment_plane() -> tuple[greenseg.Segmentation, NDArray]:
        loaded_model = _load_model(model, model_file)
        pixels = _read_pixels(image, plane_index)
        segment = partial(loaded_model.segment, pixels, diameter_px=diameter_px or None)
        size_um: float | None = pixel_size_um
        warnings: list[str] = []
        if not pixel_size_um:
            size_um, warnings = validate_pixel_size(loaded_model, layer_size_um, segment)
        result = segment(size_um)
        result.warnings = warnings + result.warnings
        return result, result.labels

    def add_labels_layer(output: tuple[greenseg.Segmentation | greenseg.Solids, NDArray]) -> None:
        result, labels = output
        table = result.measurements
        indices = list(plane_index)
        if solids:
            indices[slider_axes[-1]] = slice(None)
        source = _LabelsSource(image, plane_index, result.pixel_size_um)
        features = {
            "index" if name == "id" else name: table[name] for name in table.dtype.names or ()
        }
        offsets = [0 if isinstance(index, slice) else index for index in indices]
        viewer.add_labels(
            labels[tuple(index if isinstance(index, slice) else None for index in indices)],
            name=f"{image.name} labels",
            features=features,
            translate=np.add(image.translate, np.multiply(image.scale, offsets)),
            metadata={} if solids else {"greenseg": source},
            **{
                name: getattr(image, name)
                for name in ("scale", "rotate", "shear", "affine", "units")
            },
        )
        show_info("; ".join([f"greenseg found {result.count} objects", *result.warnings]))

    _run_in_background(segment_stack if solids else segment_plane, add_labels_layer)


@magic_factory(
    call_button="Train",
    model=_MODEL_WIDGET | {"label": "start from"},
    model_file=_MODEL_FILE_WIDGET,
    save_as={"mode": "w", "filter": "*.gsm"},
    marked={
        "nullable": True,
        "tooltip": "Shapes around the parts that you have corrected; none for all",
    },
)
def train_widget(
    viewer: napari.Viewer,
    model: str,
    marked: Shapes | None = None,
    model_file: Path = Path(),
    save_as: Path = Path("adapted.gsm"),
) -> None:
    """Trains on every visible labels layer that the Segment widget created."""
    examples: list[tuple[Any, ...]] = []
    for layer in viewer.layers:
        if not (isinstance(layer, Labels) and layer.visible and "greenseg" in layer.metadata):
            continue
        image, plane_index, pixel_size_um = layer.metadata["greenseg"]
        plane_axes = [axis for axis, index in enumerate(plane_index) if isinstance(index, slice)]
        shape = [layer.data.shape[axis] for axis in plane_axes]
        labels = np.asarray(layer.data).reshape(shape).astype(np.int64)
        if marked is not None:
            labels[~_rasterize_shapes(marked, layer, plane_axes)] = -1
        examples.append((_read_pixels(image, plane_index), labels, pixel_size_um))
    if not examples:
        return show_error("greenseg: segment an image and correct its labels first")

    def train_model() -> str:
        from greenseg.train.fit import train

        trained = train(examples, quick=True, start=_load_model(model, model_file))
        trained.model.save(save_as)
        return "\n".join([f"greenseg wrote {save_as}", *trained.format_summary()])

    _run_in_background(train_model, show_info)


@dataclass(frozen=True)
class _LayerStack:
    """The planes of a layer along `z_axis`, which are read on access."""

    image: Image
    plane_index: PlaneIndex
    z_axis: int

    def __len__(self) -> int:
        return int(self.image.level_shapes[0][self.z_axis])

    def __getitem__(self, z: int) -> NDArray:
        indices = list(self.plane_index)
        indices[self.z_axis] = z
        return _read_pixels(self.image, tuple(indices))


def _run_in_background(task: Callable[[], Any], on_result: Callable[[Any], object]) -> None:
    callbacks = {"returned": on_result, "errored": lambda error: show_error(f"greenseg: {error}")}
    create_worker(task, _progress={"desc": "greenseg"}, _connect=callbacks, _start_thread=True)


def _load_model(name: str, path: Path) -> greenseg.Model:
    return greenseg.load(path if path.name else name)


def _get_displayed_plane(
    viewer: napari.Viewer, image: Image, displayed_axes: tuple[int, ...]
) -> PlaneIndex:
    coordinates = zip(image.world_to_data(viewer.dims.point), image.level_shapes[0], strict=False)
    return tuple(
        slice(None) if axis in displayed_axes else int(np.clip(round(coordinate), 0, size - 1))
        for axis, (coordinate, size) in enumerate(coordinates)
    )


def _read_pixels(image: Image, plane_index: PlaneIndex) -> NDArray:
    data = image.data[0] if image.multiscale else image.data
    sizes = zip(data.shape, plane_index, strict=False)
    check_size(*(size for size, index in sizes if isinstance(index, slice)))
    return np.asarray(data[plane_index])


def _get_pixel_size_um(image: Image, axes: tuple[int, ...]) -> tuple[float, float] | None:
    """Returns the layer's (x, y) scale, or None unless it has units of length."""
    step_y, step_x = (image.scale[axis] * image.units[axis] for axis in axes)
    if not (step_y.check("[length]") and step_x.check("[length]")):
        return None
    return step_x.m_as("micrometer"), step_y.m_as("micrometer")


def _rasterize_shapes(shapes: Shapes, layer: Labels, plane_axes: list[int]) -> NDArray[np.bool_]:
    def transform_to_layer(vertices: NDArray) -> NDArray:
        points = ((0,) * layer.ndim + tuple(shapes.data_to_world(vertex)) for vertex in vertices)
        layer_points = [layer.world_to_data(point[-layer.ndim :]) for point in points]
        return np.array(layer_points)[:, plane_axes]

    transformed = Shapes(
        [*map(transform_to_layer, shapes.data)], shape_type=shapes.shape_type, ndim=2
    )
    return transformed.to_labels([layer.data.shape[axis] for axis in plane_axes]) > 0
