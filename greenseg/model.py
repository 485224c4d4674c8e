"""Loading a model, and calibrating and segmenting with it."""

import json
import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from greenseg import _core
from greenseg.atomic import write_atomically
from greenseg.calibration import Calibration
from greenseg.core_options import check_options, make_core_options
from greenseg.modality import MODALITIES, Modality, add_error_hints
from greenseg.options import DEFAULT_OPTIONS, SegmentOptions
from greenseg.pixels import convert_to_pixels
from greenseg.segmentation import Segmentation

if TYPE_CHECKING:
    from greenseg.segmentation3d import Solids

_MODEL_DIRECTORY = Path(__file__).parent / "models"
_MODEL_SUFFIX = ".gsm"
_MAX_CACHED_SESSION_PIXELS = 2**23  # working pixels; a larger session is freed after the call


def shipped_models() -> list[str]:
    """Returns the names that `load` accepts instead of a path."""
    return sorted(path.stem for path in _MODEL_DIRECTORY.glob(f"*{_MODEL_SUFFIX}"))


def load(model: str | os.PathLike[str] = "he") -> "Model":
    """Loads a model.

    Args:
        model: The name of a shipped model, or the path of a model file.

    Raises:
        FileNotFoundError: There is no such model.
        ModelError: The file is corrupt, or has a later format version.

    Example:
        >>> load("fluo").input
        'fluorescence'
    """
    names = shipped_models()
    path = _MODEL_DIRECTORY / f"{model}{_MODEL_SUFFIX}" if model in names else Path(model)
    if not path.exists():
        raise FileNotFoundError(f"{model}: no such file, nor a shipped model ({', '.join(names)})")
    try:
        if (size_bytes := path.stat().st_size) > _core.MAX_MODEL_BYTES:
            raise _core.ModelError(
                f"too large to be a greenseg model file: {size_bytes} bytes, "
                f"expected at most {_core.MAX_MODEL_BYTES}"
            )
        return Model(path.read_bytes())
    except _core.ModelError as error:
        raise _core.ModelError(f"{model}: {error}") from None


@lru_cache(maxsize=2)
def _unpickle_model(file_content: bytes) -> "Model":
    """Caches the model, so that a worker that receives it with every tile reuses its sessions."""
    return Model(file_content)


class Model:
    """An immutable model, which several threads may call at once. See `load`.

    Args:
        file_content: The bytes of a model file.

    Attributes:
        card: The model's description, and the credit and license of its training data.
    """

    def __init__(self, file_content: bytes) -> None:
        self.file_content = file_content
        self.checksum = zlib.crc32(file_content)
        self.core = _core.Model(file_content)
        self.modality: Modality = MODALITIES[self.core.modality]
        self._idle_sessions: list[_core.Session] = []
        try:
            self.card: dict[str, Any] = dict(json.loads(self.core.card))
        except (ValueError, TypeError):
            raise _core.ModelError(
                f"corrupt model: the card is {self.core.card[:40]!r}, expected a JSON object"
            ) from None

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        return _unpickle_model, (self.file_content,)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model file to `path`, replacing any existing file."""
        write_atomically({Path(path): self.file_content})

    @property
    def file_bytes(self) -> int:
        return len(self.file_content)

    @property
    def input(self) -> str:
        """The modality that the model reads: "h&e", "ihc", "fluorescence" or "ultrasound"."""
        return self.modality.name

    @property
    def classes(self) -> list[str]:
        """The names of the classes that the model can assign. The list may be empty."""
        return self.core.class_names

    @property
    def works_in_tiles(self) -> bool:
        return self.core.works_in_tiles

    @property
    def pixel_size_range_um(self) -> tuple[float, float]:
        model_range_um = self.core.min_pixel_size_um, self.core.max_pixel_size_um
        return self.modality.pixel_size_range_um or model_range_um

    def accept_pixel_size(self, metadata_size_um: tuple[float, float] | None) -> float | None:
        """Returns a file's (x, y) pixel size, or None if it is out of range or not square."""
        if metadata_size_um is None or not math.isclose(*metadata_size_um, rel_tol=0.02):
            return None
        min_size_um, max_size_um = self.pixel_size_range_um
        size_um = math.sqrt(metadata_size_um[0] * metadata_size_um[1])
        return size_um if min_size_um <= size_um <= max_size_um else None

    def check_options(self, options: SegmentOptions) -> None:
        """Raises ValueError for options with which no image could be segmented."""
        check_options(self.core, options)

    def check_stack_support(self) -> None:
        if not self.core.has_linker:
            raise ValueError(
                "this model cannot link planes; use 'fluo', or train a model on stacks"
            )

    def calibrate(
        self,
        images: ArrayLike | Sequence[ArrayLike],
        *,
        options: SegmentOptions = DEFAULT_OPTIONS,
        **overrides: Any,
    ) -> Calibration:
        """Selects the channel and estimates the scale, for use on any number of images.

        Args:
            images: One image, or a sequence of images from the same microscope settings. They are
                read one at a time, so the sequence may be lazy. An image has more weight the more
                clear nuclei it shows.
            options, **overrides: See `SegmentOptions`.

        Raises:
            ValueError: An option is invalid, or no image has the model's modality.

        Example:
            >>> from greenseg.synthetic import draw_field
            >>> model = load("fluo")
            >>> fields = [draw_field(nuclei=12, seed=seed)[0] for seed in range(3)]
            >>> calibration = model.calibrate(fields)
            >>> model.segment(fields[0], calibration=calibration).count
            12
        """
        options = options.replace(**overrides)
        if not (isinstance(images, Sequence) or np.ndim(images) == 4):
            pixels, _, core_options = self.prepare_input(images, options)
            with self.borrow_session() as session, add_error_hints():
                calibration, cost = session.calibrate(pixels, core_options)
            return Calibration.from_core(calibration, self.core, cost)

        sequence: Any = images
        if len(sequence) == 0:
            raise ValueError("images is empty, expected at least one image")
        core_options = make_core_options(self.core, options.drop_measurements(), _core.MAX_PIXELS)

        def read_image(index: int) -> NDArray:
            return self.modality.convert_pixels(sequence[index], options.axes)

        with self.borrow_session() as session, add_error_hints():
            calibration, cost = session.calibrate_shared(read_image, len(sequence), core_options)
        return Calibration.from_core(calibration, self.core, cost)

    def segment(
        self,
        image: ArrayLike,
        pixel_size_um: float | None = None,
        diameter_px: float | None = None,
        threads: int | None = None,
        *,
        options: SegmentOptions = DEFAULT_OPTIONS,
        **overrides: Any,
    ) -> Segmentation:
        """Segments the nuclei or nodules in an image.

        Args:
            image: An array of height x width, in any real dtype. Its channels are the last axis
                or, if there are at most four, may be the first.
            options: The options as one object.
            pixel_size_um, diameter_px, threads, **overrides: Fields of `SegmentOptions`, which
                take precedence over `options`.

        Raises:
            ValueError: The image or an option is invalid, or does not suit the model.

        Example:
            >>> from greenseg.synthetic import draw_tile
            >>> load("he").segment(draw_tile(nuclei=12)[0], pixel_size_um=0.25).count
            12
        """
        overrides |= _drop_unset(
            pixel_size_um=pixel_size_um, diameter_px=diameter_px, threads=threads
        )
        with self.borrow_session() as session:
            return self.segment_in_session(session, image, options.replace(**overrides))

    def segment_in_session(
        self,
        session: _core.Session,
        image: ArrayLike,
        options: SegmentOptions,
        stream_calibration: _core.StreamCalibration | None = None,
    ) -> Segmentation:
        """Segments an image with the caller's session, as a stream does."""
        pixels, options, core_options = self.prepare_input(image, options)
        with add_error_hints():
            result = session.segment(pixels, core_options, stream_calibration)
        return Segmentation(result, self.core, options)

    def segment_stack(
        self,
        stack: Any,
        pixel_size_um: float | None = None,
        z_step_um: float | None = None,
        diameter_px: float | None = None,
        threads: int | None = None,
        *,
        options: SegmentOptions = DEFAULT_OPTIONS,
        **overrides: Any,
    ) -> "Solids":
        """Segments the nuclei of a fluorescence z-stack as 3D objects.

        Args:
            stack: A sequence of planes, such as an array. They are read one at a time, so it may
                be lazy.
            options: The options as one object. Here `axes` begins with Z, as in "ZCYX".
            pixel_size_um, z_step_um, diameter_px, threads, **overrides: Fields of
                `SegmentOptions`, which take precedence over `options`.

        Example:
            >>> from greenseg.synthetic import draw_stack
            >>> load("fluo").segment_stack(draw_stack(nuclei=9)[0]).count
            9
        """
        from greenseg.segmentation3d import Solids, StackRasterizer

        overrides |= _drop_unset(
            pixel_size_um=pixel_size_um,
            z_step_um=z_step_um,
            diameter_px=diameter_px,
            threads=threads,
        )
        options = options.replace(**overrides)
        self.check_stack_support()
        if (options.axes or "Z")[0].upper() != "Z":
            raise ValueError(f"the axes are {options.axes!r}, expected Z first")
        if len(stack) < 2:
            raise ValueError(f"the stack has length {len(stack)}, expected at least 2 planes")
        first_plane = np.asarray(stack[0])
        is_core_integer = first_plane.dtype in (np.uint8, np.uint16)
        dtype = first_plane.dtype if is_core_integer else np.dtype(np.float32)
        # Axis C keeps every channel, so all planes have the same layout even if a channel is empty.
        if options.axes:
            plane_axes = options.axes[1:].upper().replace("S", "C")
        else:
            plane_axes = "YXC"[: max(first_plane.ndim, 2)]

        def read_plane(z: int) -> NDArray:
            return convert_to_pixels(np.asarray(stack[z], dtype), True, plane_axes)

        height, width = read_plane(0).shape[:2]
        core_options = make_core_options(self.core, options, height * width)
        with self.borrow_session() as session, add_error_hints():
            core_stack = _core.Stack(session, read_plane, len(stack), core_options)
        rasterizer = StackRasterizer(core_stack, read_plane, len(stack))
        return Solids(rasterizer, (len(stack), height, width), self.core, options)

    def prepare_input(
        self, image: ArrayLike, options: SegmentOptions
    ) -> tuple[NDArray, SegmentOptions, _core.Options]:
        """Returns the core's pixels, the options adjusted to their channels, and the core's."""
        pixels = self.modality.convert_pixels(image, options.axes)
        height, width, channel_count = pixels.shape
        if channel_count < min(len(options.channel_names), 3):
            options = options.replace(channel_names=())
        channel = options.channel
        if channel is None and options.calibration:
            channel = options.calibration.channel
        # A gray image that was saved as RGB has been reduced to one channel.
        if (
            isinstance(channel, int | np.integer)
            and channel_count == 1
            and 0 < channel < min(np.size(image) // pixels.size, 3)
        ):
            options = options.replace(channel=0)
        return pixels, options, make_core_options(self.core, options, height * width)

    def release_memory(self) -> None:
        """Frees the scratch memory that the model keeps between calls."""
        self._idle_sessions.clear()

    @contextmanager
    def borrow_session(self) -> Iterator[_core.Session]:
        """Provides a session, which is cached for the next call unless its memory is large."""
        try:
            session = self._idle_sessions.pop()
        except IndexError:
            session = _core.Session(self.core)
        yield session
        if session.peak_pixel_count <= _MAX_CACHED_SESSION_PIXELS:
            self._idle_sessions.append(session)


def _drop_unset(**arguments: float | None) -> dict[str, float]:
    return {name: value for name, value in arguments.items() if value is not None}
