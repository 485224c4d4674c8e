"""The record of one input, which `process_files` yields and the command prints as JSON."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputRecord:
    """The outcome for one input. The attributes are the JSON keys that docs/outputs.md defines.

    An attribute is None if it is unknown or does not apply. If the input failed, `error` has the
    cause, and only the attributes that identify the input are set.
    """

    input: str | None = None
    plane: int | None = None
    model: str | None = None
    results: str | None = None
    outputs: dict[str, str] = dataclasses.field(default_factory=dict)
    error: str | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)

    count: int | None = None
    median_area_px: float | None = None
    median_area_um2: float | None = None
    median_volume_px: float | None = None
    median_volume_um3: float | None = None
    tissue_area_mm2: float | None = None
    nuclei_per_mm2: float | None = None
    class_counts: dict[str, int] | None = None
    class_per_mm2: dict[str, float | None] | None = None
    positive_percent: float | None = None
    h_score: float | None = None
    positive_counts: list[int] | None = None
    positive_thresholds: list[float] | None = None
    regions: list[dict[str, Any]] | None = None

    pixel_size_um: float | None = None
    pixel_size_source: str | None = None
    z_step_um: float | None = None
    assumed_pixel_size_um: float | None = None
    assumed_diameter_px: float | None = None
    downsample: int | None = None
    focus: float | None = None

    channel: int | None = None
    channel_name: str | None = None
    channels: int | None = None
    scene: int | None = None
    t: int | None = None
    z: int | str | None = None
    plate: str | None = None
    well: str | int | None = None
    field: str | int | None = None
    time: str | int | None = None

    seconds: float | None = None
    cost: dict[str, Any] | None = dataclasses.field(default=None, repr=False)

    #: The attributes that `replace` has set. The JSON omits the others, as they do not apply.
    json_keys: tuple[str, ...] = dataclasses.field(default=(), repr=False, compare=False)

    def replace(self, **changes: Any) -> "InputRecord":
        """Returns a copy with some attributes set."""
        json_keys = tuple(dict.fromkeys([*self.json_keys, *changes]))
        return dataclasses.replace(self, json_keys=json_keys, **changes)

    def to_dict(self) -> dict[str, Any]:
        """Returns the content of the JSON line."""
        return {key: getattr(self, key) for key in self.json_keys}
