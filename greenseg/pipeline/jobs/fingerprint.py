"""Fingerprints of everything that determines a result.

Output directories store them, and an export is deleted when its fingerprint changes. The text that
is hashed is therefore part of the output directory format: the same settings must give the same
text in every release.
"""

import zlib
from dataclasses import fields

from greenseg.io.input_spec import InputSpec
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig

# These settings are hashed by position. Any other option is appended with its name, if it is set.
_POSITIONAL_SETTINGS = (
    *("pixel_size_um", "z_step_um", "diameter_px", "channel", "force", "classes", "positive"),
    *("region_path", "ring", "stack_mode"),
)


def compute_config_fingerprint(config: JobConfig) -> str:
    """Returns a hash of the model and of every option that affects results."""
    items = [
        ascii(getattr(config.options if hasattr(config.options, name) else config, name))
        for name in _POSITIONAL_SETTINGS
    ]
    items.append(_format_plate_calibration(config))
    for option in fields(SegmentOptions):
        value = getattr(config.options, option.name)
        is_set = option.metadata["affects_result"] and value != option.default
        if is_set and option.name not in _POSITIONAL_SETTINGS:
            items.append(f"{option.name}={value!a}")
    text = f"({', '.join(items)})"
    return f"{zlib.crc32(text.encode(), config.model.checksum):08x}"


def compute_fingerprint(spec: InputSpec, config: JobConfig) -> str:
    """Returns a hash of the input's file versions, its annotations and the configuration."""
    version = spec.read_version()
    if annotation_path := config.find_annotation_file(spec):
        version += InputSpec(annotation_path).read_version()
    return f"{zlib.crc32(version.encode()):08x}-{compute_config_fingerprint(config)}"


def _format_plate_calibration(config: JobConfig) -> str:
    if config.plate_calibration is None:
        return "None"
    calibration, layout_key = config.plate_calibration
    nucleus_diameter_nm = round(config.model.core.nucleus_diameter_um * 1000)
    diameter_px = config.options.diameter_px or nucleus_diameter_nm / calibration.core.pixel_nm
    return f"Pooled(channel={calibration.channel}, diameter_px={diameter_px}, like={layout_key!a})"
