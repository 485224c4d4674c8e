"""The candidate feature maps of the pixel forests. Pruning selects the cost-effective ones."""

from collections.abc import Callable
from dataclasses import dataclass

from greenseg.model_format.graph import (
    FeatureMap,
    Graph,
    Import,
    Pass,
    Tap,
    make_filter,
    make_max_filter,
    make_min_filter,
)
from greenseg.train.features import filters
from greenseg.train.features.filters import (
    blur_map,
    blur_repeatedly,
    make_closure_maps,
    make_ring_taps,
    make_square_taps,
    subtract_maps,
)
from greenseg.train.features.steering import make_oriented_maps, make_steered_context

RING_RADII = (1, 2, 4, 7)
_CONTOUR_RADII = ((2, 4, 6, 9), (1, 3, 5))  # at levels 0 and 1


@dataclass(frozen=True)
class FeatureSet:
    """Trees may read every feature map at the pixel, and `ring_maps` also on rings around it."""

    center_maps: list[FeatureMap]
    ring_maps: list[FeatureMap]

    def __add__(self, other: "FeatureSet") -> "FeatureSet":
        return FeatureSet(self.center_maps + other.center_maps, self.ring_maps + other.ring_maps)

    def import_into_pass(self, pass_: Pass) -> "FeatureSet":
        return FeatureSet(
            [*map(pass_.import_map, self.center_maps)], [*map(pass_.import_map, self.ring_maps)]
        )

    def make_taps(self) -> list[Tap]:
        ring_taps = [
            tap
            for feature_map in self.ring_maps
            for radius in RING_RADII
            for tap in make_ring_taps(feature_map, radius)
        ]
        return list(dict.fromkeys([*map(Tap, self.center_maps + self.ring_maps), *ring_taps]))


@dataclass(frozen=True)
class FeatureBank:
    """The candidate features of a cascade's forests."""

    inputs: list[FeatureMap]
    levels: list[FeatureSet]
    saab_inputs: list[FeatureMap]  # for each level, the feature map that Saab filters are fitted to
    channels: list[FeatureMap]  # two feature maps of level 0, which are used to score outlines
    #: Returns additional feature maps for a pass, from the previous pass's heads and the level.
    make_context: Callable[[list[FeatureMap], int], list[FeatureMap]]
    heads: tuple[FeatureMap, ...] = ()  # of the model that is being adapted, if any


def extract_bank(pixel_graph: Graph) -> FeatureBank | None:
    """Returns the features that a graph's forests read at its last level; None without forests."""
    forests = pixel_graph.get_forests()
    if not forests:
        return None
    level = forests[-1].level
    used_maps = (
        tap.feature_map for forest in forests if forest.level == level for tap in forest.features
    )
    imported_maps = list(
        dict.fromkeys(used_map.source for used_map in used_maps if isinstance(used_map, Import))
    )
    pass_ = Pass(level)
    images = [pass_.import_map_across_levels(input_map) for input_map in pixel_graph.inputs[:3]]
    return FeatureBank(
        inputs=pixel_graph.inputs,
        levels=[FeatureSet(imported_maps, images)] * (level + 1),
        saab_inputs=images[:1] * (level + 1),
        channels=pixel_graph.outputs[2:],
        make_context=lambda *_: [],
        heads=tuple(forests[-1].heads),
    )


def make_nuclei_bank(inputs: list[FeatureMap]) -> FeatureBank:
    nuclear, _, density = inputs
    orientation, oriented_maps = make_oriented_maps(nuclear)

    def make_context(heads: list[FeatureMap], level: int) -> list[FeatureMap]:
        context = _make_regional_maps(heads, nuclear) if heads and heads[0].level > level else []
        if heads and level == 0:
            context += make_steered_context(orientation, [*map(Pass(0).import_map, heads[:3])])
        return context

    levels = [features + FeatureSet(oriented_maps, []) for features in _make_image_features(inputs)]
    return FeatureBank(inputs, levels, [nuclear] * 2, [nuclear, density], make_context)


def _make_image_features(stains: list[FeatureMap]) -> list[FeatureSet]:
    """Returns the image features at levels 0 and 1. All passes of a level share them."""
    fine_pass = Pass(0)
    middle_pass = Pass(1)
    coarse_pass = Pass(2)
    nuclear, eosin, density = map(fine_pass.import_map, stains)
    coarse_stains = [
        blur_map(coarse_pass.import_map(middle_pass.import_map(stain))) for stain in stains
    ]
    coarse_nuclear = coarse_stains[0]
    regional_max = blur_map(
        make_max_filter(make_ring_taps(make_max_filter(make_square_taps(coarse_nuclear, 1)), 3)), 2
    )
    regional_maps = [
        *(blur_repeatedly(stain, (2, 4)) for stain in coarse_stains),
        regional_max,
        blur_map(coarse_nuclear, 2),
        blur_map(
            make_min_filter(
                make_ring_taps(make_min_filter(make_square_taps(coarse_nuclear, 1)), 3)
            ),
            2,
        ),
    ]

    gradients, ridges = filters.make_gradients_and_ridges(nuclear, 2)
    max_ridge = make_max_filter(map(Tap, ridges))
    min_ridge = make_min_filter(map(Tap, ridges))
    textures = [
        max_ridge,
        subtract_maps(max_ridge, min_ridge),
        make_max_filter(make_square_taps(nuclear, 1)),
        make_min_filter(make_square_taps(nuclear, 1)),
        filters.make_gradient_magnitude(nuclear),
        filters.take_positive_part(filters.make_curvature_maps(nuclear, 1, 4)[1]),
        filters.take_absolute_value(filters.subtract_ring_mean(eosin, 1, 4)),
        filters.take_absolute_value(filters.subtract_ring_mean(density, 1, 4)),
    ]
    fine_contours = [min_ridge, *make_closure_maps(gradients, _CONTOUR_RADII[0], signed=True)]
    fine_contours += make_closure_maps(ridges, _CONTOUR_RADII[0], signed=False)

    half_pass = Pass(1)
    pooled_textures = [*map(half_pass.import_map, textures)]
    half_regional_maps = [*map(half_pass.import_map, regional_maps)]
    smoothed_textures = [*map(blur_map, pooled_textures)]
    half_gradients, half_ridges = filters.make_gradients_and_ridges(
        half_pass.import_map(stains[0]), 2
    )
    half_contours = make_closure_maps(half_gradients, _CONTOUR_RADII[1], signed=True)
    for responses in (half_ridges, [*map(half_pass.import_map, ridges)]):
        half_contours += make_closure_maps(responses, _CONTOUR_RADII[1], signed=False)
    level_1 = _make_intensity_features(half_pass, stains, half_regional_maps) + FeatureSet(
        [*pooled_textures, *smoothed_textures, *half_contours, half_pass.import_map(min_ridge)], []
    )

    full_pass = Pass(0)
    full_regional_maps = [*map(full_pass.import_map, half_regional_maps)]
    level_0 = _make_intensity_features(full_pass, stains, full_regional_maps) + FeatureSet(
        [*textures, *fine_contours, *map(full_pass.import_map, smoothed_textures)], []
    )
    return [level_0, level_1]


def _make_intensity_features(
    pass_: Pass, stains: list[FeatureMap], regional_maps: list[FeatureMap]
) -> FeatureSet:
    nuclear, eosin, density = map(pass_.import_map, stains)
    mean_nuclear, mean_eosin, mean_density, max_nuclear, local_nuclear, min_nuclear = regional_maps
    blurred_nuclear, blurred_eosin, blurred_density = map(blur_map, (nuclear, eosin, density))
    # The images of level 1 are already low-pass filtered by downsampling.
    lowpass_nuclear = nuclear if pass_.level else blurred_nuclear
    lowpass_density = density if pass_.level else blurred_density
    edges = filters.make_gradient_magnitude(nuclear)
    ring_maps = [
        subtract_maps(lowpass_nuclear, local_nuclear),
        subtract_maps(lowpass_density, mean_density),
        edges,
        lowpass_nuclear,
        filters.subtract_ring_mean(density, 1, 2),
    ]

    center_maps = [nuclear, eosin, density, blurred_nuclear, blurred_eosin, blurred_density]
    center_maps += [
        *regional_maps,
        blur_map(edges),
        *filters.apply_laws_kernels(nuclear),
        subtract_maps(nuclear, mean_nuclear),
        subtract_maps(blurred_eosin, mean_eosin),
        subtract_maps(lowpass_nuclear, max_nuclear),
        subtract_maps(blurred_nuclear, blurred_density),
        subtract_maps(nuclear, eosin),
        subtract_maps(nuclear, min_nuclear),
        subtract_maps(blurred_nuclear, min_nuclear),
        filters.subtract_ring_mean(nuclear, 2, 2),
        filters.subtract_ring_mean(lowpass_density, 3, 2),
        filters.subtract_ring_mean(blurred_eosin, 3, 2),
        *filters.make_curvature_maps(nuclear, 1, 2),
        *filters.make_curvature_maps(lowpass_density, 2, 2),
        *filters.make_local_range_maps(lowpass_nuclear, 2),
        *filters.make_local_range_maps(lowpass_density, 4),
        *filters.make_enclosure_maps(ring_maps[0], (1, 2, 3, 4) if pass_.level else (2, 4, 6)),
    ]
    dilated = make_max_filter(make_ring_taps(make_max_filter(make_square_taps(nuclear, 1)), 2))
    center_maps.append(make_min_filter(make_ring_taps(dilated, 3)))
    gradients, ridges = filters.make_gradients_and_ridges(density, 2)
    center_maps += make_closure_maps(gradients, _CONTOUR_RADII[pass_.level], signed=True)
    center_maps += make_closure_maps(ridges, _CONTOUR_RADII[pass_.level], signed=False)
    return FeatureSet([*center_maps, make_min_filter(map(Tap, ridges))], ring_maps)


def make_head_features(heads: list[FeatureMap]) -> FeatureSet:
    """Returns the previous pass's predictions, and shape features that are computed on them."""
    foreground, depth, *other_heads = heads
    saturated = make_filter({Tap(foreground): 3})  # It saturates, as a probability does.
    center_maps = [
        blur_map(saturated),
        blur_repeatedly(saturated, (1, 2)),
        filters.make_gradient_magnitude(foreground),
        filters.make_gradient_magnitude(depth, 1, 2),
        *filters.make_curvature_maps(depth, 1, 4),
        *filters.make_curvature_maps(depth, 3, 2),
        *filters.make_curvature_maps(saturated, 2, 1),
        *filters.make_local_range_maps(depth, 3),
        *filters.make_local_range_maps(foreground, 2),
        *filters.make_enclosure_maps(foreground, (2, 4, 6)),
    ]
    gradients, _ = filters.make_gradients_and_ridges(foreground, 1)
    radii = _CONTOUR_RADII[min(foreground.level, 1)][:3]
    center_maps += make_closure_maps(gradients, radii, signed=True)
    for head, radius in zip(other_heads, (2, 1), strict=False):
        center_maps += filters.make_curvature_maps(head, radius, 2)
    for edge in other_heads[1:]:
        center_maps += filters.make_enclosure_maps(edge, (2, 3, 4, 5, 6))
    return FeatureSet(center_maps, heads)


def _make_regional_maps(heads: list[FeatureMap], nuclear_input: FeatureMap) -> list[FeatureMap]:
    """Returns the coverage, stain and depth of the nuclei in a region, from a pass at level 1."""
    half_pass = Pass(1)
    quarter_pass = Pass(2)
    output_pass = Pass(1)
    foreground, depth, nuclear = map(half_pass.import_map, (*heads[:2], nuclear_input))
    masked_stain = make_min_filter([Tap(nuclear), Tap(make_filter({Tap(foreground): 8}))])
    coarse_coverage, coarse_stain, coarse_depth = map(
        quarter_pass.import_map, (make_filter({Tap(foreground): 4}), masked_stain, depth)
    )
    regional_maps = (
        coarse_coverage,
        make_max_filter(make_ring_taps(make_max_filter(make_square_taps(coarse_stain, 1)), 3)),
        make_max_filter(make_square_taps(coarse_depth, 2)),
    )
    coverage, max_stain, max_depth = (
        output_pass.import_map(blur_repeatedly(regional_map, (1, 2, 4)))
        for regional_map in regional_maps
    )
    relative_stain = subtract_maps(output_pass.import_map(nuclear), max_stain)
    relative_depth = subtract_maps(output_pass.import_map(depth), max_depth)
    return [coverage, max_stain, max_depth, relative_stain, relative_depth]
