import numpy as np
from numpy.typing import NDArray

def gather_taps(
    feature_maps: NDArray[np.int8],
    offsets: NDArray[np.int64],
    pixels: NDArray[np.int64],
    out: NDArray[np.int8],
) -> None: ...
def compute_histograms(
    features: NDArray[np.int8], samples: NDArray[np.float32]
) -> NDArray[np.float32]: ...
