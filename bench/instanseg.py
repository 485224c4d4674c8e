"""Runs InstanSeg's released bright-field model. It needs PyTorch and the model's weights.

Of the test sets here, it was trained on TNBC and CoNSeP, and not on MoNuSeg.
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

# Both values are from the model's metadata.
WORKING_UM = 0.5
PERCENTILES = (0.1, 99.9)


def load_segmenter(weights: Path, pixel_size_um: float) -> Callable[[NDArray], NDArray]:
    """Returns a single-threaded segmenter. `weights` is the TorchScript file `instanseg.pt`."""
    import torch

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    network = torch.jit.load(weights).eval()
    scale_factor = pixel_size_um / WORKING_UM

    def segment(rgb: NDArray) -> NDArray:
        resized = cv2.resize(rgb.astype(np.float32), None, fx=scale_factor, fy=scale_factor)
        low, high = np.percentile(resized, PERCENTILES, axis=(0, 1)).astype(np.float32)
        resized = (resized - low) / np.maximum(high - low, 1e-3)
        with torch.inference_mode():
            ids = network(torch.from_numpy(resized.transpose(2, 0, 1)[None].copy()))[0, 0]
        size = rgb.shape[1::-1]
        return cv2.resize(ids.int().numpy(), size, interpolation=cv2.INTER_NEAREST)

    return segment
