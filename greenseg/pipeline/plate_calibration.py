"""Calibration of a plate. Its wells share one channel and scale, so that they are comparable."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from greenseg import _core
from greenseg.calibration import Calibration
from greenseg.channels import find_channel_index
from greenseg.io.input_spec import InputSpec
from greenseg.io.scene import MAX_IN_MEMORY_PIXELS, Header
from greenseg.pipeline.jobs.job_config import JobConfig, PlateCalibration, get_layout_key

_FIELDS_PER_SAMPLE = 12


def group_by_plate(specs: Iterable[InputSpec]) -> list[list[InputSpec]]:
    """Returns the fields of each plate that has more than one."""
    plates: dict[object, list[InputSpec]] = defaultdict(list)
    for spec in specs:
        if name := dict(spec.plate_position).get("plate"):
            plates[name, len(spec.files.channel_names) if spec.files else 0].append(spec)
    return [plate for plate in plates.values() if len(plate) > 1]


def calibrate_plate(specs: list[InputSpec], config: JobConfig) -> PlateCalibration | None:
    """Calibrates on random samples of fields until one has nuclei, or returns None if none has.

    Raises ValueError if every field of a sample that is not empty fails the modality check.
    """
    order = np.random.default_rng(0).permutation(len(specs)).tolist()
    for start in range(0, len(order), _FIELDS_PER_SAMPLE):
        sample = [specs[index] for index in order[start : start + _FIELDS_PER_SAMPLE]]
        if calibration := _calibrate_sample(sample, config):
            return calibration
    return None


class _LazyFields(Sequence):
    """Reads each field on access. A field that cannot be read is blank."""

    def __init__(self, specs: list[InputSpec], header: Header, config: JobConfig) -> None:
        self._specs = specs
        self._header = header
        self._config = config

    def __len__(self) -> int:
        return len(self._specs)

    def __getitem__(self, index: Any) -> Any:
        with suppress(OSError, ValueError):
            return self._config.open_image(self._specs[index]).read(1, self._header.levels[1])
        return np.zeros((1, 1, self._header.channel_count), np.uint8)


def _calibrate_sample(specs: list[InputSpec], config: JobConfig) -> PlateCalibration | None:
    headers = {}
    for spec in specs:
        with suppress(OSError, ValueError):  # the error recurs when the input is processed
            headers[spec] = config.open_image(spec).header
    layout_keys = [get_layout_key(header) for header in headers.values()]
    layout_key = max(layout_keys, key=layout_keys.count, default=())
    specs = [spec for spec, header in headers.items() if get_layout_key(header) == layout_key]
    if not specs or (header := headers[specs[0]]).levels[1].area > MAX_IN_MEMORY_PIXELS:
        return None
    model = config.model
    channel_names = config.options.channel_names or header.channel_names
    channel = find_channel_index(config.options.channel, channel_names)
    options = config.options.replace(channel=channel, axes="YXC")
    if channel is not None and options.diameter_px:  # nothing is left to estimate
        pixel_nm = model.core.get_given_pixel_nm(None, options.diameter_px)
        calibration = Calibration.from_core(_core.Calibration(channel, pixel_nm), model.core)
    else:
        calibration = model.calibrate(_LazyFields(specs, header, config), options=options)
    return PlateCalibration(calibration, layout_key) if calibration.assumed_diameter_px else None
