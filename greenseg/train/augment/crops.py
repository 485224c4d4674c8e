"""The augmented training crops of a recipe, as the core's input maps with their ground truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from greenseg import _core
from greenseg.model_format.codec import encode_model
from greenseg.model_format.graph import MapArrays
from greenseg.model_format.model_spec import ModelSpec
from greenseg.pixels import convert_to_pixels
from greenseg.threads import map_parallel
from greenseg.train.augment.transforms import AugmentedSample
from greenseg.train.data.alignment import AlignedExample
from greenseg.train.data.spool import Spool
from greenseg.train.data.targets import compute_loss_weights, compute_pixel_targets, downsample_maps

LABEL_OVERSAMPLING = 2  # label pixels per working pixel, along each axis
#: Takes an example, the side in label pixels, the label pixel size in um, and a generator.
Augmenter = Callable[[AlignedExample, int, float, np.random.Generator], AugmentedSample]


@dataclass(frozen=True)
class Crops:
    """Parallel sequences, each with one entry for each crop."""

    input_maps: Spool[MapArrays] = field(default_factory=Spool)
    labels: Spool[NDArray[np.uint16]] = field(default_factory=Spool)
    #: The results of compute_pixel_targets and compute_loss_weights, on the working pixels.
    targets: Spool[tuple[NDArray[np.float16], NDArray[np.float16]]] = field(default_factory=Spool)
    example_indices: list[int] = field(default_factory=list)
    #: log2 of the true pixel size divided by the pixel size that the core was given.
    scale_errors_octaves: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.example_indices)


def make_crops(
    examples: Sequence[AlignedExample],
    augment: Augmenter,
    spec: ModelSpec,
    crop_count: int,
    side: int,
    octave_range: tuple[float, float],
    typical_area: float,
    rng: np.random.Generator,
) -> Crops:
    """Returns crops of up to `side` working pixels, each with a scale error in `octave_range`.

    The crops bypass image validation, so that no augmentation can cause one to be rejected.
    """
    model = _core.Model(encode_model(spec))
    crop_rngs = rng.spawn(crop_count)
    cumulative_weights = np.cumsum([example.weight for example in examples])
    positions = (np.arange(crop_count) + 0.5) / crop_count * cumulative_weights[-1]
    example_indices = rng.permutation(np.searchsorted(cumulative_weights, positions))

    def make_crop(crop_index: int) -> tuple[Any, ...]:
        crop_rng = crop_rngs[crop_index]
        example_index = int(example_indices[crop_index])
        scale_error = crop_rng.uniform(*octave_range)
        pixel_size_um = model.working_pixel_size_um / LABEL_OVERSAMPLING * 2**scale_error
        sample = augment(
            examples[example_index], LABEL_OVERSAMPLING * side, pixel_size_um, crop_rng
        )
        crop_side = len(sample.labels) // LABEL_OVERSAMPLING
        pixel_nm = spec.scales.working_nm * crop_side / len(sample.pixels)
        calibration = _core.Calibration(channel=0, pixel_nm=pixel_nm)
        maps = _core.compute_input_maps(model, convert_to_pixels(sample.pixels), calibration)[0]
        maps = [np.ascontiguousarray(values[:crop_side, :crop_side]) for values in maps]
        targets = downsample_maps(compute_pixel_targets(sample.labels)).astype(np.float16)
        weights = sample.weight * compute_loss_weights(sample.labels, typical_area)
        weights = downsample_maps(weights[None]).astype(np.float16)
        return maps, sample.labels.astype(np.uint16), (targets, weights), example_index, scale_error

    crops = Crops()
    results = map_parallel(make_crop, crop_count)
    for maps, labels, targets, example_index, scale_error in tqdm(
        results, "augmenting", crop_count, unit="crop", disable=None
    ):
        crops.input_maps.append(maps)
        crops.labels.append(labels)
        crops.targets.append(targets)
        crops.example_indices.append(example_index)
        crops.scale_errors_octaves.append(scale_error)
    return crops
