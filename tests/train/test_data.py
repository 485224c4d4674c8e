"""Tests for reading, weighting and storing training data."""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from greenseg.evaluate.dataset import Example
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.synthetic import draw_tile
from greenseg.train.augment.transforms import AugmentedSample
from greenseg.train.data.examples import read_examples
from greenseg.train.recipes.he import HE


@pytest.mark.parametrize(("weights", "expected_totals"), [(None, [1, 2]), ([5, 3], [5, 3])])
def test_example_weights_sum_to_dataset_weight(he, make_labeled_dataset, weights, expected_totals):
    directories = [make_labeled_dataset(draw_tile, 1), make_labeled_dataset(draw_tile, 4)]
    examples = read_examples(directories, JobConfig(he), weights)
    dataset_indices = [example.dataset_index for example in examples]
    totals = np.bincount(dataset_indices, [example.weight for example in examples])
    assert totals == pytest.approx(expected_totals)


@pytest.mark.parametrize("weights", ["1,2", "0", "nan", "a"])
def test_invalid_weights_are_a_usage_error(run_command, labeled_directory, weights):
    exit_code, _, (error_line,) = run_command("train", labeled_directory, "--weights", weights)
    assert exit_code == 2
    assert "weights" in error_line


def test_training_crops_bypass_image_validation(he, rng):
    rgb, labels = draw_tile(512, 512)
    blue_on_black = (255 - rgb) * np.uint8([0, 0, 1])
    with pytest.raises(ValueError, match="colour on black"):
        he.segment(blue_on_black)
    recipe = replace(HE, augmenter=lambda *_: AugmentedSample(blue_on_black, labels))
    assert (
        len(recipe.make_crops(HE.align_examples([Example("", rgb, labels)]), 2, (0, 0), rng)) == 2
    )


def test_peak_memory_does_not_scale_with_image_or_crop_count(he, rng):
    def measure_peak_bytes(image_count):
        pairs = [draw_tile(300, 300)] * image_count
        tracemalloc.start()
        aligned_examples = HE.align_examples(read_examples(pairs, JobConfig(he)))
        recipe = replace(HE, crop_size_px=96, augmenter=partial(HE.augmenter, plain_probability=1))
        recipe.make_crops(aligned_examples, 5 * image_count, (0, 0), rng)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(40) < 2 * measure_peak_bytes(4)
