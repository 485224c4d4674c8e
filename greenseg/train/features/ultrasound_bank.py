"""The candidate feature maps for an ultrasound scan, at sizes from 128 down to 16 pixels."""

from greenseg.model_format.graph import (
    FeatureMap,
    Pass,
    Tap,
    make_filter,
    make_max_filter,
    make_min_filter,
)
from greenseg.train.features import filters
from greenseg.train.features.feature_bank import FeatureBank, FeatureSet
from greenseg.train.features.filters import (
    blur_map,
    blur_repeatedly,
    make_closure_maps,
    make_square_taps,
    negate_map,
    subtract_maps,
)

_LEVEL_COUNT = 4
_CONTOUR_RADII = {1: (3, 5), 2: (2, 3, 5, 7), 3: (1, 2, 3, 4, 6)}


def make_ultrasound_bank(inputs: list[FeatureMap]) -> FeatureBank:
    """Gives each level its responses, the finer levels' averages, and the coarser levels' maps."""
    propagated_maps = list(inputs)
    pyramid = []
    level_features: list[FeatureSet] = []
    for level in range(_LEVEL_COUNT):
        pass_ = Pass(level)
        propagated_maps = [pass_.import_map(feature_map) for feature_map in propagated_maps]
        gray, speckle, *other_maps = propagated_maps
        pyramid.append(gray)
        gradients, ridges = filters.make_gradients_and_ridges(gray, 2)
        # Muscle and fascia are layered, and a nodule is not.
        horizontal_edges = filters.take_absolute_value(gradients[2])
        vertical_edges = filters.take_absolute_value(gradients[0])
        max_ridge = make_max_filter(map(Tap, ridges))
        min_ridge = make_min_filter(map(Tap, ridges))
        textures = [*other_maps[3:], horizontal_edges, vertical_edges, max_ridge, min_ridge]
        propagated_maps = propagated_maps[:5] + textures
        if level == 0:
            level_features.append(FeatureSet([], []))
            continue
        blurred = blur_map(gray)
        smoothed = [blur_map(texture) for texture in (speckle, *textures)]
        center_maps = [*other_maps[:3], gray, *smoothed, *gradients, ridges[0], ridges[2]]
        center_maps.append(subtract_maps(speckle, gray))
        center_maps += [
            subtract_maps(horizontal, vertical, 2)
            for horizontal, vertical in zip(smoothed[1::4], smoothed[2::4], strict=True)
        ]
        center_maps += filters.make_local_range_maps(blurred, 2)
        center_maps += filters.make_local_range_maps(blurred, 4)
        center_maps += [filters.subtract_ring_mean(blurred, radius, 2) for radius in (2, 4, 6)]
        center_maps += [filters.subtract_ring_mean(texture, 3, 3) for texture in smoothed[:2]]
        radii = _CONTOUR_RADII[level]
        center_maps += make_closure_maps(gradients, radii, signed=True)
        center_maps += make_closure_maps([*map(negate_map, gradients)], radii, signed=True)
        center_maps += make_closure_maps(ridges, radii, signed=False)
        center_maps += make_closure_maps([*map(negate_map, ridges)], radii, signed=False)
        mean_below = _make_column_mean(blurred, 2, 7)
        mean_above = _make_column_mean(blurred, -7, -2)
        center_maps += [mean_below, mean_above]
        center_maps += [subtract_maps(mean_below, blurred), subtract_maps(mean_above, blurred)]
        row_contrast = _subtract_row_mean(blurred)
        center_maps += [row_contrast, _subtract_row_mean(mean_below)]
        ring_maps = [blurred, smoothed[0]]
        if level > 1:
            ring_maps += [smoothed[1], smoothed[-4], smoothed[-2], row_contrast]
        level_features.append(FeatureSet(center_maps, ring_maps))

    levels = level_features.copy()
    for level in (2, 1):
        coarser = levels[level + 1]
        coarser_maps = coarser.ring_maps + (coarser.center_maps if level == 2 else [])
        levels[level] = level_features[level] + FeatureSet(coarser_maps, []).import_into_pass(
            Pass(level)
        )
    fine_pass = Pass(0)
    channels = [
        blur_map(fine_pass.import_map(inputs[0])),
        blur_repeatedly(fine_pass.import_map(inputs[1]), (1, 2)),
    ]
    return FeatureBank(inputs, levels, pyramid, channels, _make_global_context)


def _make_column_mean(image: FeatureMap, first_dy: int, last_dy: int) -> FeatureMap:
    """Returns the mean below or above the pixel, which shows acoustic shadowing or enhancement."""
    row_offsets = range(first_dy, last_dy + 1)
    return make_filter({Tap(image, dy, 0): 1 / len(row_offsets) for dy in row_offsets})


def _subtract_row_mean(image: FeatureMap) -> FeatureMap:
    """Returns the contrast with the neighbors at the same depth, which have the same gain."""
    neighbors = [Tap(image, 0, sign * dx) for sign in (-1, 1) for dx in (3, 5, 7, 9)]
    return make_filter({Tap(image): 2} | dict.fromkeys(neighbors, -2 / len(neighbors)))


def _make_global_context(heads: list[FeatureMap], level: int) -> list[FeatureMap]:
    """Returns the heads' maxima over the frame, the differences from them, and the coverage."""
    if not heads:
        return []
    coarse_pass = Pass(_LEVEL_COUNT - 1)
    context = []
    foreground, depth = (coarse_pass.import_map_across_levels(head) for head in heads[:2])
    for head in (foreground, depth):
        global_max = make_max_filter(
            make_square_taps(make_max_filter(make_square_taps(head, 1)), 12, 3)
        )
        context += [global_max, subtract_maps(head, global_max, 2)]
    context.append(blur_repeatedly(make_filter({Tap(foreground): 4}), (1, 2, 4)))
    pass_ = Pass(level)
    return [pass_.import_map_across_levels(feature_map) for feature_map in context]
