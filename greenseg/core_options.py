"""Validation of SegmentOptions, and their conversion to the core's options."""

import math
from dataclasses import fields

from greenseg import _core
from greenseg.calibration import get_model_key
from greenseg.channels import find_channel_index
from greenseg.modality import MODALITIES
from greenseg.options import SegmentOptions
from greenseg.positive import parse_positive_rule
from greenseg.ring import parse_ring
from greenseg.threads import count_usable_cores

_MIN_PIXELS_PER_THREAD = 2**15  # below this, starting a thread costs more than it saves
_CONVERTED_NAMES = ("calibration", "channel", "core_watts", "positive", "threads")
# A field that the core's options have under the same name is copied unchanged.
_COPIED_NAMES = [
    option.name
    for option in fields(SegmentOptions)
    if hasattr(_core.Options, option.name) and option.name not in _CONVERTED_NAMES
]


def check_options(model: _core.Model, options: SegmentOptions) -> None:
    """Raises ValueError for options with which `model` could segment no image."""
    if isinstance(options.channel, int) and not 0 <= options.channel < 2**31:
        raise ValueError(f"`channel` is {options.channel}, expected an index from 0 to {2**31 - 1}")
    if options.classes and not model.class_names:
        raise ValueError(
            "`classes` is set, but this model has no classes; use 'he', or train a model with some"
        )
    if options.z_step_um is not None and not 0 < options.z_step_um < math.inf:
        raise ValueError(f"`z_step_um` is {options.z_step_um}, expected a finite value above 0")
    if options.calibration and options.calibration.model_key != get_model_key(model):
        raise ValueError(
            f"the calibration is from another {options.calibration.model_key[0]} model, "
            "expected one from this model's calibrate()"
        )
    rule = parse_positive_rule(options.positive)
    if rule.refers_to_channel and not MODALITIES[model.modality].reads_one_channel:
        raise ValueError(f"`positive` is {options.positive!r}, but this model measures no channels")
    # Channel names and the pixel size may differ by image, so placeholders stand for them here.
    core_options = _copy_fields(options)
    core_options.channel = None if options.channel is None else 0
    ring = parse_ring(options.ring)
    core_options.ring_px = 1 if ring.is_micrometers else ring.value
    column = "mean_intensity_0" if rule.refers_to_channel else rule.resolve_column(())
    core_options.positive = column, list(rule.thresholds)
    model.check_options(core_options)


def make_core_options(
    model: _core.Model, options: SegmentOptions, pixel_count: int
) -> _core.Options:
    """Validates and converts `options` for an image of `pixel_count` pixels."""
    check_options(model, options)
    core_options = _copy_fields(options)
    if isinstance(options.channel, str):
        core_options.channel = find_channel_index(options.channel, options.channel_names)
    else:
        core_options.channel = options.channel
    if options.threads is None:
        useful_thread_count = 1 + pixel_count // _MIN_PIXELS_PER_THREAD
        core_options.threads = min(count_usable_cores(), useful_thread_count, _core.MAX_THREADS)
    else:
        core_options.threads = options.threads
    core_options.core_watts = options.core_watts or None
    core_options.ring_px = parse_ring(options.ring).to_pixels(options.pixel_size_um)
    rule = parse_positive_rule(options.positive)
    core_options.positive = rule.resolve_column(options.channel_names), list(rule.thresholds)
    if regions := options.get_regions():
        core_options.annotations = regions.core
    if options.calibration:
        core_options.calibration = options.calibration.core
    return core_options


def _copy_fields(options: SegmentOptions) -> _core.Options:
    core_options = _core.Options()
    for name in _COPIED_NAMES:
        setattr(core_options, name, getattr(options, name))
    return core_options
