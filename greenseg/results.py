"""The result that every type of input produces: an image, a slide, a stack or a frame."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

from greenseg import _core
from greenseg.calibration import Calibration
from greenseg.options import SegmentOptions
from greenseg.outlines import Outlines
from greenseg.result_schema import ResultSchema, Table


class ObjectBatch(Protocol):
    """Consecutive objects of a result. Row i of `measurements` belongs to `outlines[i]`."""

    @property
    def schema(self) -> ResultSchema: ...
    @property
    def measurements(self) -> Table: ...
    @property
    def outlines(self) -> Outlines | None: ...  # None for 3D objects
    @property
    def cell_outlines(self) -> Outlines | None: ...


class Result:
    """The totals of a segmentation. Subclasses add the objects, where those fit in memory.

    Args:
        schema: The structure of the measurement table.
        statistics: The counts of the full image, and then of each region.
        calibration: The channel and the scale, at full resolution.
        warnings: Short phrases that say why the result may be wrong, such as "out of focus".
        cost: The operations, time, energy and carbon that it took.
        pixel_size_um: The pixel size that was given, and never an estimate.
        focus: The sharpness of strong edges, from about 0.11 to 0.33. None if there are too few.
        downsample: The downsample of the pixels that `statistics` counts.
    """

    def __init__(
        self,
        schema: ResultSchema,
        statistics: Sequence[_core.RegionStatistics],
        calibration: Calibration,
        warnings: list[str],
        cost: dict[str, Any],
        pixel_size_um: float | None,
        focus: float | None = None,
        downsample: int = 1,
    ) -> None:
        self.schema = schema
        self.statistics = statistics
        self.calibration = calibration
        self.warnings = warnings
        self.cost = cost
        self.pixel_size_um = pixel_size_um
        self.focus = None if focus is None else replace_nan(focus)
        self.downsample = downsample

    def _initialize_totals(
        self, result: _core.Result, model: _core.Model, options: SegmentOptions
    ) -> None:
        """Initializes this base class from the core's result for one image or stack."""
        Result.__init__(
            self,
            ResultSchema.from_core(result, model, options),
            result.statistics,
            Calibration.from_core(result.calibration, model),
            result.warnings,
            result.cost,
            options.pixel_size_um,
            result.focus,
        )

    @property
    def count(self) -> int:
        """The number of objects."""
        return self.statistics[0].count

    @property
    def channel(self) -> int | None:
        """The index of the channel that a fluorescence model read."""
        return self.calibration.channel

    @property
    def assumed_pixel_size_um(self) -> float | None:
        """The pixel size by which a bright-field model resampled. It may be an estimate."""
        return self.calibration.assumed_pixel_size_um

    @property
    def assumed_diameter_px(self) -> float | None:
        """The nucleus diameter by which a fluorescence model resampled."""
        return self.calibration.assumed_diameter_px

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The summary statistics, under the keys of the JSON record. Unknown values are None.

        The key "regions" lists the same statistics for each region.
        """
        summary, *region_summaries = map(self._summarize_statistics, self.statistics)
        if region_summaries:
            names = self.schema.region_names, self.schema.region_class_names
            summary["regions"] = [
                {"region": name, "region_class": class_name} | region_summary
                for name, class_name, region_summary in zip(*names, region_summaries, strict=True)
            ]
        return summary

    def _summarize_statistics(self, statistics: _core.RegionStatistics) -> dict[str, Any]:
        pixel_size_um = (self.pixel_size_um or math.nan) * self.downsample

        def compute_density(object_count: int) -> float | None:
            return replace_nan(statistics.compute_density_per_mm2(object_count, pixel_size_um))

        summary: dict[str, Any] = {
            "count": statistics.count,
            **self._summarize_size(statistics.compute_median_area_px()),
            "tissue_area_mm2": replace_nan(statistics.compute_tissue_area_mm2(pixel_size_um)),
            "nuclei_per_mm2": compute_density(statistics.count),
        }
        if self.schema.class_names:
            counts = dict(zip(self.schema.class_names, statistics.classes, strict=True))
            summary["class_counts"] = counts
            summary["class_per_mm2"] = {name: compute_density(counts[name]) for name in counts}
        if self.schema.thresholds:
            summary["positive_percent"] = replace_nan(statistics.compute_positive_percent())
            summary["h_score"] = replace_nan(statistics.compute_h_score())
            summary["positive_counts"] = statistics.grades
            summary["positive_thresholds"] = list(self.schema.thresholds)
        return summary

    def _summarize_size(self, median_pixel_count: float) -> dict[str, float | None]:
        pixel_size_um = (self.pixel_size_um or math.nan) * self.downsample
        return {
            "median_area_px": replace_nan(median_pixel_count * self.downsample**2),
            "median_area_um2": replace_nan(median_pixel_count * pixel_size_um**2),
        }


def replace_nan(value: float) -> float | None:
    """Returns None for NaN, which JSON cannot represent."""
    return None if math.isnan(value) else value


def add_costs(total: dict[str, Any], cost: dict[str, Any]) -> dict[str, Any]:
    """Returns the sum of two cost dictionaries. Text values are taken from `cost`."""

    def add_value(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return add_costs(total.get(key, {}), value)
        return value if isinstance(value, str) else total.get(key, 0) + value

    return total | {key: add_value(key, value) for key, value in cost.items()}
