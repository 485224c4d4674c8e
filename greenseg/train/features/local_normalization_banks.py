"""The feature banks for locally normalized inputs, which extend the generic bank for nuclei."""

from dataclasses import replace

from greenseg.model_format.graph import FeatureMap, Pass
from greenseg.train.features import filters
from greenseg.train.features.feature_bank import FeatureBank, FeatureSet, make_nuclei_bank
from greenseg.train.features.filters import blur_map, blur_repeatedly, subtract_maps
from greenseg.train.features.steering import make_oriented_maps


def make_brightfield_bank(inputs: list[FeatureMap]) -> FeatureBank:
    """Builds shape features on relative hematoxylin and density, and intensities on the rest."""
    hematoxylin, eosin, density, relative_hematoxylin, relative_density = inputs[:5]
    residual_stain, background_density = inputs[5:]
    bank = make_nuclei_bank([relative_hematoxylin, eosin, density])
    intensities = (hematoxylin, relative_density, residual_stain, background_density)
    half_pass = Pass(1)
    full_pass = Pass(0)
    coarse = [*map(half_pass.import_map, intensities)]
    smoothed = [*map(blur_map, coarse[:3])]
    coarse += [*smoothed, *(filters.subtract_ring_mean(image, 3, 2) for image in smoothed)]
    fine = [*map(full_pass.import_map, (*intensities, *smoothed))]
    fine += [filters.subtract_ring_mean(image, 2, 2) for image in fine[:2]]
    # Where hematoxylin is equal on both sides of an edge, the hue may still change.
    for hue in (
        full_pass.import_map(eosin),
        full_pass.import_map(residual_stain),
        subtract_maps(full_pass.import_map(hematoxylin), full_pass.import_map(eosin)),
    ):
        blurred = blur_map(hue)
        fine += [
            blurred,
            filters.make_gradient_magnitude(blurred, 1, 2),
            filters.subtract_ring_mean(blurred, 5, 2),
            *filters.make_curvature_maps(blurred, 2, 3),
            *filters.make_local_range_maps(blurred, 3)[2:],
        ]
    levels = [bank.levels[0] + FeatureSet(fine, []), bank.levels[1] + FeatureSet(coarse, [])]
    return replace(bank, inputs=inputs, levels=levels)


def make_immunostain_bank(inputs: list[FeatureMap]) -> FeatureBank:
    """Adds oriented filters on density, since a DAB-stained nucleus may have little hematoxylin."""
    bank = make_brightfield_bank(inputs)
    relative_density = inputs[4]
    oriented = FeatureSet(make_oriented_maps(relative_density)[1], [])
    return replace(bank, levels=[features + oriented for features in bank.levels])


def make_fluorescence_bank(inputs: list[FeatureMap]) -> FeatureBank:
    """Filters the three intensity maps as if they were stains, and adds two ratios as context."""
    *intensities, ratio_to_typical, ratio_to_background_contrast = inputs
    bank = make_nuclei_bank(intensities)
    half_pass = Pass(1)
    quarter_pass = Pass(2)
    ratios = [ratio_to_typical, ratio_to_background_contrast]
    regional = [
        blur_repeatedly(quarter_pass.import_map(half_pass.import_map(ratio)), (1, 2, 4))
        for ratio in ratios
    ]
    context = FeatureSet([*ratios, *map(Pass(1).import_map, regional)], [])
    return replace(bank, inputs=inputs, levels=[features + context for features in bank.levels])
