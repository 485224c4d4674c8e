"""The options of a segmentation.

Each is declared once, as a field of `SegmentOptions`. The keyword arguments of the Python API, the
command's flags, the core's options and the fingerprint of a result all derive from the fields.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from numpy.typing import ArrayLike

from greenseg import _core
from greenseg.calibration import Calibration
from greenseg.channels import parse_channel
from greenseg.positive import RuleLike
from greenseg.regions import Regions
from greenseg.ring import RingLike

T = TypeVar("T")


class FlagGroup(Enum):
    """Determines which commands have a flag."""

    READING = auto()  # every command that reads images
    SEGMENTING = auto()  # run, watch, live, evaluate and explain
    MEASURING = auto()  # run, watch and live
    STACK = auto()  # run and watch


class Flag(NamedTuple):
    """The command-line form of an option. Without `parse`, the flag takes no value."""

    name: str
    help: str
    parse: Callable[[str], object] | None = None
    metavar: str | None = None
    group: FlagGroup = FlagGroup.SEGMENTING


def declare_option(default: T, flag: Flag | None = None, affects_result: bool = True) -> T:
    """Returns a field of SegmentOptions. `affects_result` includes it in the fingerprint."""
    return field(default=default, metadata={"flag": flag, "affects_result": affects_result})


def parse_positive_float(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(f"expected a number above 0, got {text!r}")
    return float(text)


def _parse_non_negative_float(text: str) -> float:
    return float(text) and parse_positive_float(text)


def _parse_thread_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _core.MAX_THREADS):
        raise ValueError(f"expected 1 to {_core.MAX_THREADS} threads, got {text!r}")
    return int(text)


@dataclass(frozen=True, kw_only=True)
class SegmentOptions:
    """The options of `Model.segment`, `Model.segment_stack`, `Stream` and `process_files`.

    Each of these takes the fields as keyword arguments, or one object as `options`.

    Attributes:
        pixel_size_um: Gives physical measurements, and sets a bright-field model's scale.
        z_step_um: The distance between the planes of a stack. It gives physical measurements.
        diameter_px: The diameter of a typical nucleus. It sets only the scale, and takes
            precedence for that. With neither this nor a pixel size, the scale is estimated.
        magnification: The objective's magnification, such as 20. It is a prior for a bright-field
            model's scale estimate.
        calibration: The result of `Model.calibrate`. It supplies the channel and the scale, where
            no other option does.
        axes: A letter for each axis of the image, such as "CYX". C is for channels, and S for the
            samples of a color image. Any other axis but Y and X must have size 1.
        channel: The nuclear channel of a fluorescence image, as an index from 0 or one of
            `channel_names`. By default it is selected automatically.
        channel_names: The names of a fluorescence image's channels, which its columns then use.
        force: Segments an image that fails the model's modality check, with a warning.
        classes: Assigns each nucleus one of the model's `classes`.
        ring: The width of a ring to measure around each nucleus, in pixels or as in "2um".
        positive: One threshold, or three for 1+, 2+ and 3+. They are DAB densities, by default
            (0.2, 0.4, 0.6), or the mean intensities of a channel, as in "GFP>1200".
        regions: Limits the result to nuclei within these. It may map names to (x, y) polygons.
        threads: The thread count, by default that of the available cores. It never changes the
            result.
        grid_g_per_kwh: The carbon intensity of the electricity, in grams of CO2e.
        core_watts: The power of one busy core, for machines without a readable sensor.

    Example:
        >>> options = SegmentOptions(pixel_size_um=0.25, classes=True)
        >>> options.replace(threads=1).pixel_size_um
        0.25
    """

    pixel_size_um: float | None = declare_option(
        None,
        Flag(
            "--pixel-size",
            "micrometres per pixel (default: the file's metadata)",
            float,
            "UM",
            FlagGroup.READING,
        ),
    )
    z_step_um: float | None = declare_option(
        None,
        Flag(
            "--z-step",
            "the distance between a stack's planes (default: the file's metadata)",
            parse_positive_float,
            "UM",
            FlagGroup.STACK,
        ),
    )
    diameter_px: float | None = declare_option(
        None, Flag("--diameter", "a typical nucleus's diameter, which sets the scale", float, "PX")
    )
    magnification: float | None = declare_option(None)
    calibration: Calibration | None = declare_option(None)
    axes: str | None = declare_option(None)
    channel: int | str | None = declare_option(
        None,
        Flag(
            "--channel",
            "the nuclear channel in fluorescence, counting from 0",
            parse_channel,
            "N|NAME",
            FlagGroup.READING,
        ),
    )
    channel_names: Sequence[str] = declare_option(())
    force: bool = declare_option(
        False, Flag("--force", "segment an image that seems not to suit the model")
    )
    classes: bool = declare_option(
        False,
        Flag(
            "--classes",
            "classify each nucleus as epithelial, inflammatory or stromal",
            group=FlagGroup.MEASURING,
        ),
    )
    ring: RingLike = declare_option(
        None,
        Flag(
            "--ring",
            "also measure a ring of this width around each nucleus, as in 4 or 2um",
            str,
            "PX|UMum",
            FlagGroup.MEASURING,
        ),
    )
    positive: RuleLike = declare_option(
        None,
        Flag(
            "--positive",
            "DAB densities for 1+, 2+ and 3+ (default for ihc: 0.2,0.4,0.6), or CHANNEL>VALUE",
            str,
            "RULE",
            FlagGroup.MEASURING,
        ),
    )
    regions: Regions | Mapping[str, ArrayLike] | None = declare_option(None)
    threads: int | None = declare_option(
        None,
        Flag("--threads", "the thread count (default: all cores)", _parse_thread_count, "N"),
        affects_result=False,
    )
    grid_g_per_kwh: float = declare_option(
        _core.GRID_G_PER_KWH,
        Flag(
            "--grid-intensity",
            "grams of CO2e per kWh (default: %(default)g)",
            _parse_non_negative_float,
            "G",
        ),
        affects_result=False,
    )
    core_watts: float | None = declare_option(
        None,
        Flag(
            "--core-watts",
            "the power of one busy core, where no sensor can be read",
            parse_positive_float,
            "W",
        ),
        affects_result=False,
    )

    def __post_init__(self) -> None:
        if isinstance(self.regions, Mapping):
            object.__setattr__(self, "regions", Regions(self.regions))
        object.__setattr__(self, "channel_names", tuple(self.channel_names))

    def replace(self, **changes: Any) -> "SegmentOptions":
        """Returns a copy with some fields changed. An unknown name raises TypeError."""
        return replace(self, **changes) if changes else self

    def drop_measurements(self) -> "SegmentOptions":
        """Returns the options without those that only add columns or select objects."""
        return replace(self, classes=False, ring=None, positive=None, regions=None)

    def get_regions(self) -> Regions | None:
        assert not isinstance(self.regions, Mapping)  # __post_init__ has converted it
        return self.regions


DEFAULT_OPTIONS = SegmentOptions()
FLAGS: dict[str, Flag] = {
    option.name: flag for option in fields(SegmentOptions) if (flag := option.metadata["flag"])
}
