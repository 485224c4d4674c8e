"""The page for one pixel: each pass's map and attribution, the learned filters, and the cost."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from skimage.segmentation import find_boundaries

from greenseg import _core
from greenseg._core import LOGIT_SCALE
from greenseg.box import Box
from greenseg.explain.contributions import Attribution, compute_attribution
from greenseg.explain.feature_names import format_feature_name, get_root_names, is_learned_filter
from greenseg.export import page
from greenseg.export.page import Html, make_figure, make_tag
from greenseg.model import Model
from greenseg.model_format import graph
from greenseg.model_format.codec import decode_model
from greenseg.model_format.decoders import Lcsb, MaskDecoder
from greenseg.model_format.graph import FeatureMap, MapArrays
from greenseg.model_format.model_spec import ModelSpec
from greenseg.model_format.operations import load_graph
from greenseg.options import DEFAULT_OPTIONS, SegmentOptions

_DISPLAY_RADIUS_PX = 48  # in working pixels
_MAX_CONTRIBUTION_ROW_COUNT = 10
_MAX_FILTER_COUNT = 40
_MAX_KERNELS_PER_FILTER = 4
_POSITIVE_COLOR = (200, 40, 40)
_NEGATIVE_COLOR = (40, 90, 200)
_CROSSHAIR_COLOR = (255, 200, 0)


def render_explanation_page(
    model: Model,
    image: ArrayLike,
    x: int,
    y: int,
    name: str,
    options: SegmentOptions = DEFAULT_OPTIONS,
) -> bytes:
    """Returns the HTML page for pixel (`x`, `y`). `options` are passed to Model.segment."""
    pixels = model.modality.convert_pixels(image, options.axes)
    spec = decode_model(model)
    image_box = Box(0, 0, *pixels.shape[1::-1])
    if not (0 <= x < image_box.width and 0 <= y < image_box.height):
        raise ValueError(
            f"{x},{y} is outside the image, which is {image_box.width} x {image_box.height}"
        )
    result = model.segment(image, options=options)
    input_values, placement = _core.compute_input_maps(model.core, pixels, result.calibration.core)
    left, top = placement.left, placement.top
    step_x, step_y = placement.step_x, placement.step_y
    # These three boxes are in working pixels.
    grid_box = Box(0, 0, *input_values[0].shape[::-1])
    point_box = Box(int((x + 0.5 - left) // step_x), int((y + 0.5 - top) // step_y), 1, 1)
    display_box = (
        grid_box
        if spec.preprocessor.modality.needs_full_frame
        else point_box.expand(_DISPLAY_RADIUS_PX).intersect(grid_box)
    )
    object_id = int(result.labels[y, x])
    summary = (
        f"This pixel is in object {object_id}, of {result.count}."
        if object_id
        else "This pixel is background."
    )

    crop_box = Box(
        round(left + display_box.x * step_x),
        round(top + display_box.y * step_y),
        round(display_box.width * step_x),
        round(display_box.height * step_y),
    ).intersect(image_box)
    rgb = model.modality.to_display_rgb(pixels, result.channel)[crop_box.get_slices(image_box)]
    outlined_rgb = np.where(
        find_boundaries(result.labels[crop_box.get_slices(image_box)], mode="inner")[..., None],
        np.array([0, 255, 0], np.uint8),
        rgb,
    )
    body = [
        make_tag(
            "p", f"{summary} The model is {model.card.get('recipe')}: {model.card.get('job')}."
        )
    ]
    body += [
        make_figure(_draw_crosshair(crop, y - crop_box.y, x - crop_box.x), 300, caption)
        for crop, caption in ((rgb, "The image"), (outlined_rgb, "What was found"))
    ]
    if min(point_box.intersect(grid_box)[2:]) == 0:
        body.append(make_tag("p", "It lies outside the scan area, where the model does not look."))
    else:
        context_box = _compute_context_box(
            spec, model.core.receptive_field_radius, point_box, grid_box
        )
        context_values = [
            np.ascontiguousarray(values[context_box.get_slices(grid_box)])
            for values in input_values
        ]
        relative_boxes = [
            box._replace(x=box.x - context_box.x, y=box.y - context_box.y)
            for box in (point_box, display_box.intersect(context_box))
        ]
        body += _render_passes(spec, context_values, *relative_boxes)
    return page.render_document(
        f"{name}: pixel {x}, {y}", *body, *_render_filters(spec), *_render_cost(result.cost)
    )


def _compute_context_box(
    spec: ModelSpec, receptive_field_radius: int, point_box: Box, grid_box: Box
) -> Box:
    """Returns a box of working pixels that gives the same output at the point as the full image."""
    if patch_geometry := spec.decoder.get_patch_geometry():

        def find_central_span(position: int, length: int) -> tuple[int, int]:
            spans = _core.compute_patch_spans(length, *patch_geometry)
            return max(spans, key=lambda span: min(position - span[0], span[1] - 1 - position))

        left, right = find_central_span(point_box.x, grid_box.width)
        top, bottom = find_central_span(point_box.y, grid_box.height)
        return Box(left, top, right - left, bottom - top)
    if spec.preprocessor.modality.needs_full_frame:
        return grid_box
    context_box = point_box.expand(receptive_field_radius + _DISPLAY_RADIUS_PX)
    return context_box.scale(1, 64).scale(64).intersect(grid_box)


def _render_passes(
    spec: ModelSpec, input_values: MapArrays, point_box: Box, display_box: Box
) -> Iterator[Html]:
    pixel_graph = spec.pixel_graph
    forests = pixel_graph.get_forests()
    root_names = get_root_names(spec)

    def render_map(values: NDArray, level: int, stretch_contrast: bool) -> NDArray[np.uint8]:
        step = 2**level
        crop = values[display_box.scale(1, step).get_slices(Box(0, 0, 0, 0))].astype(np.float32)
        if stretch_contrast:
            crop = (crop - crop.min()) / max(np.ptp(crop), 1)
        else:
            crop = expit(crop / LOGIT_SCALE)
        gray = (255 * crop).astype(np.uint8).repeat(step, 0).repeat(step, 1)
        return _draw_crosshair(
            np.dstack([gray] * 3),
            point_box.y - display_box.y // step * step,
            point_box.x - display_box.x // step * step,
        )

    def render_thumbnail(level: int, values: NDArray) -> Html:
        return page.make_image(render_map(values, level, True), 56, "")

    yield make_tag("h2", "What the model reads")
    for feature_map, values in zip(pixel_graph.inputs, input_values, strict=True):
        yield make_figure(render_map(values, 0, True), 150, root_names[feature_map])
    output_values = load_graph(pixel_graph).run(input_values)
    if not forests:
        for feature_map, values in zip(pixel_graph.outputs, output_values, strict=True):
            caption = format_feature_name(feature_map, root_names)
            yield make_figure(render_map(values, 0, True), 150, caption)
        yield make_tag(
            "p", "This method has no trees, so the pixel has no margin to share among features."
        )
        return
    attributions = [
        compute_attribution(
            forest,
            pixel_graph.inputs,
            input_values,
            point_box.y >> forest.level,
            point_box.x >> forest.level,
        )
        for forest in forests
    ]
    numbered_passes = list(enumerate(zip(forests, attributions, strict=True), start=1))
    yield make_tag("h2", "Each pass's map")
    for pass_number, (forest, attribution) in numbered_passes:
        level = forest.level
        caption = f"Pass {pass_number}, level {level}: {expit(attribution.margin):.0%} here"
        head_values = attribution.map_values[forest.heads[0]]
        yield make_figure(render_map(head_values, level, False), 200, caption)
    yield make_tag("h2", "What decided this pixel")
    yield make_tag(
        "p",
        "Each table adds up to its pass's margin, in log-odds: above 0 is more likely object than "
        "not. A feature's share is how far its splits moved the answer from that of an average "
        "pixel nearby. The last margin gives the pixel's probability; objects are then "
        "drawn from the whole map.",
    )
    if isinstance(spec.decoder, MaskDecoder) and spec.decoder.lcsb:
        yield from _render_lcsb(spec.decoder.lcsb, output_values, point_box)
    for pass_number, (forest, attribution) in reversed(numbered_passes):
        yield make_tag("h3", f"Pass {pass_number}: {len(forest.trees.leaves)} trees")
        yield _render_attribution(attribution, root_names, partial(render_thumbnail, forest.level))


def _render_lcsb(lcsb: Lcsb, output_values: MapArrays, point_box: Box) -> Iterator[Html]:
    """Yields the LCSB's attribution table, if the pixel's margin is within the LCSB's range."""
    is_uncertain = (lcsb.low <= output_values[0]) & (output_values[0] <= lcsb.high)
    forests = lcsb.graph.get_forests()
    if is_uncertain[point_box.y, point_box.x] and forests:
        point_index = point_box.y * is_uncertain.shape[1] + point_box.x
        pixel_indices = np.append(point_index, np.flatnonzero(is_uncertain)).astype(np.int32)
        feature_table = list(_core.compute_lcsb_features(output_values[1], pixel_indices)[:, None])
        yield make_tag("h3", "LCSB, since the last pass was unsure")
        root_names = dict(zip(lcsb.graph.inputs, _core.get_lcsb_feature_names(), strict=True))
        attribution = compute_attribution(forests[-1], lcsb.graph.inputs, feature_table, 0, 0)
        yield _render_attribution(attribution, root_names, lambda _: "")


def _render_attribution(
    attribution: Attribution,
    root_names: Mapping[FeatureMap, str],
    render_thumbnail: Callable[[NDArray], object],
) -> Html:
    totals: defaultdict[FeatureMap, float] = defaultdict(float)
    for tap, contribution in attribution.contributions.items():
        totals[tap.feature_map] += contribution
    ranked_maps = sorted(totals, key=lambda feature_map: -abs(totals[feature_map]))
    rows: list[tuple[str, object, float]] = [("Before this pass", "", attribution.base_margin)]
    if attribution.contributions:
        rows.append(("An average pixel nearby", "", attribution.reference_mean))
        rows += [
            (
                format_feature_name(feature_map, root_names),
                render_thumbnail(attribution.map_values[feature_map]),
                totals[feature_map],
            )
            for feature_map in ranked_maps[:_MAX_CONTRIBUTION_ROW_COUNT]
        ]
        other_maps = ranked_maps[_MAX_CONTRIBUTION_ROW_COUNT:]
        other_total = sum(totals[feature_map] for feature_map in other_maps)
        rows += [
            (f"{len(other_maps)} other planes", "", other_total),
            ("Rounding and limits", "", attribution.rounding_error),
        ]
    else:
        rows.append(("The trees were skipped: the pass before was sure", "", 0))
    rows.append(("Margin", "", attribution.margin))
    return page.make_table(
        ("Feature", "Its plane", "Log-odds", ""),
        (
            (
                name,
                thumbnail,
                f"{log_odds:+.3f}",
                page.make_swatch(
                    _POSITIVE_COLOR if log_odds > 0 else _NEGATIVE_COLOR,
                    min(abs(log_odds) * 60, 240),
                ),
            )
            for name, thumbnail, log_odds in rows
        ),
    )


def _render_filters(spec: ModelSpec) -> Iterator[Html]:
    root_names = get_root_names(spec)
    filters = [
        node
        for node in spec.pixel_graph.get_feature_maps()
        if isinstance(node, graph.Filter) and is_learned_filter(node)
    ]
    if not filters:
        return
    yield make_tag("h2", "Learned filters")
    yield make_tag(
        "p",
        f"{min(len(filters), _MAX_FILTER_COUNT)} of the model's {len(filters)}. Red weights are "
        "positive and blue negative. A Saab filter reads one plane; an LNT filter mixes several, "
        "and its strongest are side by side.",
    )
    stride = -(-len(filters) // _MAX_FILTER_COUNT)
    for filter_ in sorted(filters, key=lambda node: len(set(node.get_sources())) > 1)[::stride]:
        tiles = _draw_kernels(filter_)
        caption = f"Level {filter_.level}: {format_feature_name(filter_, root_names)}"
        yield make_figure(np.hstack(tiles).astype(np.uint8), max(110, 64 * len(tiles)), caption)


def _draw_kernels(filter_: graph.Filter) -> list[NDArray]:
    """Returns a bordered RGB tile for each of the source maps with the largest weights."""
    radius = max(1, *(max(abs(tap.dy), abs(tap.dx)) for tap in filter_.weights))
    kernels = {source: np.zeros((2 * radius + 1,) * 2) for source in filter_.get_sources()}
    for tap, weight in filter_.weights.items():
        kernels[tap.feature_map][radius + tap.dy, radius + tap.dx] = weight
    max_weight = max(map(abs, filter_.weights.values()))
    ranked_kernels = sorted(kernels.values(), key=lambda kernel: -np.abs(kernel).sum())
    tiles = []
    for kernel in ranked_kernels[:_MAX_KERNELS_PER_FILTER]:
        colors = np.where(kernel[..., None] > 0, _POSITIVE_COLOR, _NEGATIVE_COLOR)
        tile = 255 - np.abs(kernel[..., None]) / max_weight * (255 - colors)
        tiles.append(
            np.pad(tile.repeat(6, 0).repeat(6, 1), ((1, 1), (1, 1), (0, 0)), constant_values=160)
        )
    return tiles


def _render_cost(cost: dict[str, Any]) -> Iterator[Html]:
    yield make_tag("h2", "Cost of the whole image")
    stages = {name: stage for name, stage in cost["stages"].items() if stage["bytes"]}
    stages["all"] = cost | {"seconds": sum(stage["seconds"] for stage in stages.values())}
    yield page.make_table(
        ("Stage", "Integer operations", "FLOPs", "Bytes", "ms"),
        (
            (
                name,
                *(f"{stage[key]:,}" for key in ("integer_ops", "flops", "bytes")),
                f"{1000 * stage['seconds']:.2f}",
            )
            for name, stage in stages.items()
        ),
    )
    yield make_tag(
        "p",
        f"{cost['energy_j']:.3g} J, {cost['energy_method']}; "
        f"{1000 * cost['carbon_g']:.3g} mg CO2e.",
    )


def _draw_crosshair(rgb: NDArray[np.uint8], y: int, x: int) -> NDArray[np.uint8]:
    """Returns a copy of `rgb` with four ticks around (`y`, `x`), which itself stays visible."""
    dy = np.abs(np.arange(len(rgb)) - y)[:, None]
    dx = np.abs(np.arange(rgb.shape[1]) - x)
    unit_px = max(len(rgb) // 100, 1)
    tick_mask = (
        (np.minimum(dy, dx) <= unit_px // 3)
        & (np.maximum(dy, dx) > 2 * unit_px)
        & (np.maximum(dy, dx) < 8 * unit_px)
    )
    return np.where(tick_mask[..., None], np.array(_CROSSHAIR_COLOR, np.uint8), rgb)
