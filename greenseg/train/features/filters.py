"""Fixed filters and neighborhoods from which recipes build their feature maps."""

import numpy as np
from numpy.typing import ArrayLike

from greenseg.model_format.graph import (
    FeatureMap,
    LocalBinaryPattern,
    Tap,
    make_filter,
    make_lookup,
    make_max_filter,
    make_min_filter,
)

_L3 = np.array([1, 2, 1])
_E3 = np.array([-1, 0, 1])
# L3E3, E3L3 and E3E3 respond to vertical edges, horizontal edges and fine texture.
LAWS_KERNELS = [np.outer(_L3, _E3), np.outer(_E3, _L3), np.outer(_E3, _E3)]
_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))  # (dy, dx)


def apply_kernel(
    image: FeatureMap, kernel: ArrayLike, spacing: int = 1, absolute: bool = False
) -> FeatureMap:
    """Correlates `image` with an odd-sized kernel whose taps are `spacing` pixels apart."""
    weights = np.asarray(kernel, dtype=np.float64)
    center_y, center_x = weights.shape[0] // 2, weights.shape[1] // 2
    taps = {
        Tap(image, (y - center_y) * spacing, (x - center_x) * spacing): weight
        for (y, x), weight in np.ndenumerate(weights)
    }
    return make_filter(taps, absolute=absolute)


def blur_map(image: FeatureMap, spacing: int = 1) -> FeatureMap:
    return apply_kernel(apply_kernel(image, [_L3 / 4], spacing), _L3[:, None] / 4, spacing)


def blur_repeatedly(image: FeatureMap, spacings: tuple[int, ...]) -> FeatureMap:
    for spacing in spacings:
        image = blur_map(image, spacing)
    return image


def apply_laws_kernels(image: FeatureMap, gain: float = 0.25) -> list[FeatureMap]:
    return [apply_kernel(image, kernel * gain) for kernel in LAWS_KERNELS]


def make_uniform_lbp(image: FeatureMap) -> FeatureMap:
    """Returns 16 times the 3 x 3 rotation-invariant uniform local binary pattern, minus 128.

    The code is the number of brighter neighbors (0 to 8), or 9 for a non-uniform pattern.
    """
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(int)
    is_uniform = (bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2
    pattern = LocalBinaryPattern(image.pass_, [Tap(image), *make_ring_taps(image, 1)])
    return make_lookup(pattern, 16 * np.where(is_uniform, bits.sum(axis=1), 9) - 128)


def subtract_maps(
    first: FeatureMap, second: FeatureMap, gain: float = 1, absolute: bool = False
) -> FeatureMap:
    return make_filter({Tap(first): gain, Tap(second): -gain}, absolute=absolute)


def negate_map(image: FeatureMap) -> FeatureMap:
    return make_filter({Tap(image): -1})


def make_square_taps(image: FeatureMap, radius: int, spacing: int = 1) -> list[Tap]:
    offsets = range(-radius, radius + 1, spacing)
    return [Tap(image, dy, dx) for dy in offsets for dx in offsets]


def make_ring_taps(image: FeatureMap, radius: int) -> list[Tap]:
    """Returns eight taps on a circle, at integer offsets. Taps k and k + 4 are opposite."""
    offsets = _compute_radial_offsets(radius)
    return [Tap(image, sign * dy, sign * dx) for sign in (1, -1) for dy, dx in offsets]


def subtract_ring_mean(image: FeatureMap, radius: int, gain: float = 1) -> FeatureMap:
    return make_filter({Tap(image): gain} | dict.fromkeys(make_ring_taps(image, radius), -gain / 8))


def make_gradient_magnitude(image: FeatureMap, radius: int = 1, gain: float = 1) -> FeatureMap:
    """Returns the maximum absolute central difference over four directions."""
    gradients = (
        make_filter({Tap(image, dy, dx): gain, Tap(image, -dy, -dx): -gain}, absolute=True)
        for dy, dx in _compute_radial_offsets(radius)
    )
    return make_max_filter(map(Tap, gradients))


def make_curvature_maps(image: FeatureMap, radius: int, gain: float = 1) -> list[FeatureMap]:
    """Returns the maximum and minimum second difference over four directions: ridges, valleys."""
    second_differences = [
        Tap(
            make_filter(
                {Tap(image): gain, Tap(image, dy, dx): -gain / 2, Tap(image, -dy, -dx): -gain / 2}
            )
        )
        for dy, dx in _compute_radial_offsets(radius)
    ]
    return [make_max_filter(second_differences), make_min_filter(second_differences)]


def make_local_range_maps(image: FeatureMap, radius: int) -> list[FeatureMap]:
    """Returns the local maximum and minimum, maximum - pixel, and pixel - midrange."""
    taps = [Tap(image), *make_ring_taps(image, radius)]
    local_max = make_max_filter(taps)
    local_min = make_min_filter(taps)
    above_midrange = make_filter({Tap(image): 1, Tap(local_max): -0.5, Tap(local_min): -0.5})
    return [local_max, local_min, subtract_maps(local_max, image), above_midrange]


def make_enclosure_maps(image: FeatureMap, radii: tuple[int, ...]) -> list[FeatureMap]:
    """Returns the minimum and mean of the maxima along eight rays, both high inside a contour."""
    rays = zip(*(make_ring_taps(image, radius) for radius in radii), strict=True)
    ray_maxima = [Tap(make_max_filter(taps)) for taps in rays]
    return [make_min_filter(ray_maxima), make_filter(dict.fromkeys(ray_maxima, 1 / 8))]


def take_absolute_value(image: FeatureMap) -> FeatureMap:
    return make_filter({Tap(image): 1}, absolute=True)


def take_positive_part(image: FeatureMap) -> FeatureMap:
    return make_max_filter([Tap(image), Tap(image.pass_.make_constant(0))])


def make_gradients_and_ridges(
    image: FeatureMap, gain: float
) -> tuple[list[FeatureMap], list[FeatureMap]]:
    """Returns the negated first and second differences along each of four directions.

    The image is first smoothed perpendicular to the direction.
    """
    gradients = []
    ridges = []
    for dy, dx in _DIRECTIONS:
        radius = 1 if dy and dx else 2
        kernel = _L3 / 4 if radius == 1 else np.array([1, 2, 2, 2, 1]) / 8
        smoothed = make_filter(
            {Tap(image, k * dx, -k * dy): weight for k, weight in enumerate(kernel, -radius)}
        )
        gradients.append(make_filter({Tap(smoothed, -dy, -dx): gain, Tap(smoothed, dy, dx): -gain}))
        side_taps = {Tap(smoothed, step * dy, step * dx): -gain for step in (radius, -radius)}
        ridges.append(make_filter({Tap(smoothed): 2 * gain} | side_taps))
    return gradients, ridges


def make_closure_maps(
    responses: list[FeatureMap], radii: tuple[int, ...], signed: bool
) -> list[FeatureMap]:
    """Returns the mean and the minimum response of a contour around the pixel, for each radius.

    `responses` are the gradients (`signed`) or the ridges of make_gradients_and_ridges. Each of
    eight directions takes the maximum of the response normal to it, within a pixel of the radius.
    For off-center pixels, the result also has the maximum over all radii, and the local maximum of
    each mean.
    """
    line_taps = [
        [Tap(response, k * dy, k * dx) for k in (-1, 0, 1)]
        for response, (dy, dx) in zip(responses, _DIRECTIONS, strict=True)
    ]
    edges = [make_max_filter(taps) for taps in line_taps]
    edges += [negate_map(make_min_filter(taps)) for taps in line_taps] if signed else edges
    rings = [
        [make_ring_taps(edge, radius)[direction] for direction, edge in enumerate(edges)]
        for radius in radii
    ]
    rings.append([Tap(make_max_filter(ray)) for ray in zip(*rings, strict=True)])
    means = [make_filter(dict.fromkeys(taps, 1 / 8)) for taps in rings]
    local_maxima = [
        make_max_filter([Tap(mean), *make_ring_taps(mean, max(1, radius * 2 // 3))])
        for mean, radius in zip(means, radii, strict=False)
    ]
    return [*means, *map(make_min_filter, rings), *local_maxima]


def _compute_radial_offsets(radius: int) -> list[tuple[int, int]]:
    diagonal = round(radius * 0.5**0.5)
    return [
        (dy * diagonal, dx * diagonal) if dy and dx else (dy * radius, dx * radius)
        for dy, dx in _DIRECTIONS
    ]
