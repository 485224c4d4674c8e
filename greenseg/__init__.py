"""Medical image segmentation without neural networks or GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from greenseg._core import ModelError as ModelError
    from greenseg.calibration import Calibration as Calibration
    from greenseg.drawing import overlay as overlay
    from greenseg.export.record import InputRecord as InputRecord
    from greenseg.io.regions import read_regions as read_regions
    from greenseg.model import Model as Model
    from greenseg.model import load as load
    from greenseg.model import shipped_models as shipped_models
    from greenseg.options import SegmentOptions as SegmentOptions
    from greenseg.pipeline.api import process_files as process_files
    from greenseg.regions import Region as Region
    from greenseg.regions import Regions as Regions
    from greenseg.segmentation import Segmentation as Segmentation
    from greenseg.segmentation3d import Solids as Solids
    from greenseg.stream import Stream as Stream

_MODULE_BY_NAME = {
    "Calibration": "calibration",
    "InputRecord": "export.record",
    "Model": "model",
    "ModelError": "_core",
    "Region": "regions",
    "Regions": "regions",
    "SegmentOptions": "options",
    "Segmentation": "segmentation",
    "Solids": "segmentation3d",
    "Stream": "stream",
    "load": "model",
    "overlay": "drawing",
    "process_files": "pipeline.api",
    "read_regions": "io.regions",
    "shipped_models": "model",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    """Imports a public name on first use, so that the command can configure NumPy first."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'greenseg' has no attribute {name!r}")
    return getattr(import_module(f"greenseg.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
