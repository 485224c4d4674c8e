"""An output handler for pymmcore-plus: `core.run_mda(sequence, output=Segmenter(model, ...))`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from greenseg.model import Model
from greenseg.segmentation import Segmentation
from greenseg.stream import Stream


class Segmenter(Stream):
    """Calls `on_result(result, event)` on its own thread.

    pymmcore-plus has an unbounded queue for its handlers, so a blocking handler would exhaust the
    memory. This one returns immediately, and drops frames when it falls behind. `config` names the
    acquisition channel to segment; by default every frame is segmented. The other arguments are
    those of `Stream`.
    """

    def __init__(
        self,
        model: Model,
        on_result: Callable[[Segmentation, Any], object] | None = None,
        *,
        config: str | None = None,
        hold: bool = False,
        capacity: int = 8,
        **stream_arguments: Any,
    ) -> None:
        if stream_arguments.get("when_full") == "block":
            raise ValueError(
                "when_full is 'block', but a handler may not block; give a larger capacity instead"
            )
        super().__init__(model, on_result, hold=hold, capacity=capacity, **stream_arguments)
        self._config = config

    def frameReady(self, image: NDArray, event: Any, meta: Mapping[str, Any]) -> None:
        if self._config is not None and getattr(event.channel, "config", None) != self._config:
            return
        if image.dtype == np.uint32 and image.ndim == 2:
            image = image[..., None].view(np.uint8)
        if image.shape[2:] == (4,):  # MMCore's raw color frames are B, G, R and padding
            image = image[..., 2::-1]
        metadata_size_um = (meta.get("pixel_size_um") or 0,) * 2
        pixel_size_um = self.options.pixel_size_um or self.model.accept_pixel_size(metadata_size_um)
        self.submit(image, event, pixel_size_um=pixel_size_um)

    def sequenceFinished(self, _: object) -> None:
        self.flush()
        self.recalibrate()
