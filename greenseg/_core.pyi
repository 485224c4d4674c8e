from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Box: TypeAlias = tuple[int, int, int, int]  # x, y, width, height
_Outlines: TypeAlias = tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.int32]]

MAGIC: bytes
FORMAT_VERSION: int
MAX_PIXELS: int
MAX_MODEL_BYTES: int
MAX_THREADS: int
GRID_G_PER_KWH: float
LOGIT_SCALE: int
ZERO_LEVEL: int
STAIN_SPAN: int
LINEAR_SPAN: int
STEPS_PER_OCTAVE: int
SCALE_CROP_SIDE: int
AREA_PER_SQUARE_DIAMETER: float
DECODER_CHANNEL_COUNT: int
REGION_FEATURE_COUNT: int
RAY_FEATURE_COUNT: int
RAY_SAMPLE_COUNT: int
RAY_PADDING: int
RAY_RADIAL_OFFSET_INDEX: int
RAY_MEAN_INTENSITY_INDICES: list[int]
OUTLINE_FEATURE_COUNT: int
LCSB_SIDE: int
LCSB_FEATURE_COUNT: int
MAX_CLASS_COUNT: int
SECTION_FEATURE_COUNT: int
LINK_FEATURE_COUNT: int
OBJECT_3D_FEATURE_COUNT: int
SIGNIFICANT_DIGITS_FORMAT: int
OUTLINE_FORMAT: int

class ModelError(ValueError): ...
class ModalityMismatchError(ValueError): ...

class Unit(Enum):
    NONE = 0
    INTEGER = 1
    X_PX = 2
    Y_PX = 3
    Z_PX = 4
    LENGTH_PX = 5
    AREA_PX = 6
    VOLUME_PX = 7

class Column:
    name: str
    quantity: str
    unit: Unit
    channel: int | None
    pixels_only: bool

class Calibration:
    channel: int
    pixel_nm: float
    warnings: list[str]
    def __init__(self, channel: int = -1, pixel_nm: float = 0) -> None: ...
    def get_warnings(self, has_objects: bool) -> list[str]: ...
    def downsample(self, factor: int) -> Calibration: ...

class StreamCalibration:
    def reset(self) -> None: ...

class GridTransform:
    left: float
    top: float
    step_x: float
    step_y: float

class RegionStatistics:
    count: int
    tissue_area_px: int | None
    classes: list[int]
    grades: list[int]
    def __init__(self, state: Sequence[Any]) -> None: ...
    def get_state(self) -> tuple[Any, ...]: ...
    def add(self, other: RegionStatistics) -> None: ...
    def compute_median_area_px(self) -> float: ...
    def compute_tissue_area_mm2(self, pixel_size_um: float) -> float: ...
    def compute_density_per_mm2(self, object_count: int, pixel_size_um: float) -> float: ...
    def compute_positive_percent(self) -> float: ...
    def compute_h_score(self) -> float: ...

class Annotations:
    def __init__(self, entries: Sequence[tuple[NDArray, NDArray, bool]]) -> None: ...
    def rasterize_mask(self, box: _Box) -> NDArray[np.bool_]: ...
    def get_bounds_within(self, box: _Box) -> _Box: ...

class CellMasks:
    def rasterize(self) -> NDArray[np.uint32]: ...

class Result:
    labels: NDArray[np.uint32]
    columns: list[Column]
    values: NDArray[np.float64]
    foreground: NDArray[np.int8]
    foreground_transform: tuple[float, float, float, float]  # left, top, step_x, step_y
    calibration: Calibration
    cost: dict[str, Any]
    warnings: list[str]
    focus: float
    statistics: list[RegionStatistics]
    thresholds: list[float]
    cell_masks: CellMasks | None
    poses: NDArray[np.int32]
    appearances: NDArray[np.int8]

class DecoderTrace:
    basin_ids: NDArray[np.int32]
    candidate_basin_ids: NDArray[np.int32]
    ray_geometry: NDArray[np.int32]
    outline_runs: NDArray[np.int32]
    region_features: NDArray[np.int8]
    ray_features: NDArray[np.int8]
    outline_features: NDArray[np.int8]

class Model:
    card: bytes
    modality: str
    works_in_tiles: bool
    has_scale_estimator: bool
    has_linker: bool
    receptive_field_radius: int
    working_pixel_size_um: float
    min_pixel_size_um: float
    max_pixel_size_um: float
    nucleus_diameter_um: float
    class_names: list[str]
    def __init__(self, file_content: bytes) -> None: ...
    def get_given_pixel_nm(
        self, pixel_size_um: float | None, diameter_px: float | None
    ) -> float: ...
    def check_options(self, options: Options) -> None: ...

class Options:
    pixel_size_um: float | None
    diameter_px: float | None
    magnification: float | None
    channel: int | None
    force: bool
    classes: bool
    appearances: bool
    ring_px: float
    threads: int
    scratch_bytes: float
    calibration: Calibration | None
    positive: tuple[str, Sequence[float]]
    annotations: Annotations | None
    grid_g_per_kwh: float
    core_watts: float | None

class Session:
    peak_pixel_count: int
    def __init__(self, model: Model) -> None: ...
    def calibrate(
        self, pixels: NDArray, options: Options
    ) -> tuple[Calibration, dict[str, Any]]: ...
    def calibrate_shared(
        self, read: Callable[[int], NDArray], image_count: int, options: Options
    ) -> tuple[Calibration, dict[str, Any]]: ...
    def segment(
        self, pixels: NDArray, options: Options, stream: StreamCalibration | None = None
    ) -> Result: ...
    def segment_tile(self, pixels: NDArray, tile: Tile, options: Options) -> Result: ...
    def make_empty_result(self, pixels: NDArray, options: Options) -> Result: ...

class Tile:
    write_box: _Box
    segment_box: _Box
    read_box: _Box
    def __init__(self, write_box: _Box, segment_box: _Box, read_box: _Box) -> None: ...

class TilePlanner:
    min_margin_px: int
    def __init__(self, model: Model, width: int, height: int, options: Options) -> None: ...
    def plan_slide_tiles(self, roi: _Box, side_px: int) -> list[Tile]: ...
    def crop_tile_to_roi(self, tile: Tile, roi: _Box) -> Tile: ...
    def crop_tile_to_content(self, tile: Tile, content: _Box) -> Tile: ...

class SlideStitcher:
    statistics: list[RegionStatistics]
    def __init__(self, planner: TilePlanner, empty_result: Result, options: Options) -> None: ...
    def add_tile(
        self,
        tile: Tile,
        values: NDArray[np.float64],
        outlines: _Outlines,
        cell_outlines: _Outlines | None,
        tissue_areas_px: NDArray[np.int64],
    ) -> tuple[NDArray[np.float64], _Outlines, _Outlines | None]: ...

class Stack:
    def __init__(
        self, session: Session, read: Callable[[int], NDArray], plane_count: int, options: Options
    ) -> None: ...
    def rasterize_plane(self, pixels: NDArray) -> NDArray[np.uint32]: ...
    def rewind(self) -> None: ...
    def get_result(self) -> Result: ...
    def relink(
        self, model: Model
    ) -> tuple[NDArray[np.int8], NDArray[np.int8], NDArray[np.int8]]: ...
    def get_overlaps(self) -> NDArray[np.int32]: ...
    def get_section_runs(self) -> NDArray[np.int32]: ...

class Graph:
    reach: int
    tree_seconds: float
    def __init__(self, encoded: bytes) -> None: ...
    def run(self, maps: Sequence[NDArray[np.int8]], threads: int = 1) -> list[NDArray[np.int8]]: ...

def compute_content_mask(model: Model, pixels: NDArray) -> NDArray[np.bool_]: ...
def compute_tissue_mask(model: Model, pixels: NDArray, pixel_nm: float) -> NDArray[np.bool_]: ...
def get_instruction_set() -> str: ...
def list_instruction_sets() -> list[str]: ...
def read_board_name() -> bytes: ...
def compute_equation_8_j(operations: float, model_bytes: float) -> float: ...
def compute_carbon_g(joules: float) -> float: ...
def convert_to_rgb8(pixels: NDArray) -> NDArray[np.uint8]: ...
def has_dab_stain(pixels: NDArray) -> bool: ...
def validate_image(model: Model, pixels: NDArray, channel: int, force: bool) -> int: ...
def parse_model_params(file: bytes) -> dict[str, Any]: ...
def describe_preprocessor(encoded: bytes) -> tuple[dict[str, Any], str, list[str]]: ...
def decode_signal_to_noise(byte: int) -> float: ...
def compute_patch_spans(length: int, side: int, overlap: int) -> list[tuple[int, int]]: ...
def get_lcsb_feature_names() -> list[str]: ...
def draw_edges(rgb: NDArray[np.uint8], labels: NDArray, colors: NDArray[np.uint8]) -> None: ...
def tune_heap() -> None: ...
def format_rows(
    cells: Sequence[tuple[str, int | Sequence[str]]],
    row_suffix: str,
    values: ArrayLike,
    outlines: Sequence[tuple[NDArray, ...]] = (),
    skip_nan: bool = False,
) -> bytes: ...
def find_scan_area(pixels: NDArray) -> list[int]: ...
def trace_contours(
    labels: NDArray[np.uint32],
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.int32]]: ...
def fill_contours(
    labels: NDArray[np.uint32], ids: NDArray, starts: NDArray, vertices: ArrayLike
) -> None: ...
def compute_input_maps(
    model: Model, pixels: NDArray, calibration: Calibration
) -> tuple[list[NDArray[np.int8]], GridTransform]: ...
def compute_neighbor_features(
    poses: NDArray, appearances: NDArray, scores: NDArray, neighbor_radius_px: int
) -> NDArray[np.int8]: ...
def compute_lcsb_features(
    image: NDArray[np.int8], pixels: NDArray[np.int32]
) -> NDArray[np.int8]: ...
def simulate_circuit(currents: Sequence[Sequence[float]]) -> NDArray[np.float32]: ...
def compute_converged_radii(
    gray: NDArray[np.int8], mask: NDArray[np.int8], window_count: int
) -> NDArray[np.float32]: ...
def record_decoder_trace(
    model: Model, maps: Sequence[NDArray[np.int8]], zoom: int
) -> DecoderTrace: ...
