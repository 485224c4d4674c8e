"""The channel and the scale at which a model reads images."""

from dataclasses import dataclass, field
from typing import Any

from greenseg import _core
from greenseg.modality import MODALITIES


@dataclass(frozen=True)
class Calibration:
    """The result of `Model.calibrate`, which `Model.segment` takes as `calibration`.

    Attributes:
        channel: The index of the channel that a fluorescence model reads.
        assumed_pixel_size_um: The pixel size by which a bright-field model resamples. It may be
            an estimate, so it must not be used for measuring.
        assumed_diameter_px: The nucleus diameter by which a fluorescence model resamples.
        cost: The operations, time, energy and carbon of calibrating. It is empty in the
            calibration of a result, whose own cost includes it.

    A value is None if the model does not use it, or if no image showed a nucleus.
    """

    channel: int | None
    assumed_pixel_size_um: float | None
    assumed_diameter_px: float | None
    #: Models with equal keys interpret `core` in the same way.
    model_key: tuple[str, float] = field(repr=False)
    core: _core.Calibration = field(repr=False)
    cost: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def from_core(
        cls, core: _core.Calibration, model: _core.Model, cost: dict[str, Any] | None = None
    ) -> "Calibration":
        modality = MODALITIES[model.modality]
        pixel_nm = core.pixel_nm
        return cls(
            core.channel if modality.reads_one_channel and core.channel >= 0 else None,
            modality.get_assumed_pixel_size_um(pixel_nm) if pixel_nm else None,
            modality.get_assumed_diameter_px(pixel_nm, model) if pixel_nm else None,
            get_model_key(model),
            core,
            cost or {},
        )

    @property
    def warnings(self) -> list[str]:
        """The warnings of calibrating, such as "uncertain scale"."""
        return self.core.warnings

    @property
    def nominal_pixel_size_um(self) -> float:
        """The assumed pixel size; for fluorescence, the one that gives nuclei a typical size."""
        return self.core.pixel_nm / 1000


def get_model_key(model: _core.Model) -> tuple[str, float]:
    return model.modality, model.nucleus_diameter_um
