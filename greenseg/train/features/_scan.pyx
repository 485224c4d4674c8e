# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Training's two hot loops: gathering neighborhoods, and the histograms of the RFT and DFT."""

from libc.stdint cimport int8_t, int64_t


import numpy as np

cdef enum:
    BIN_COUNT = 64
    LANE_COUNT = 8  # values per sample, which are added as one vector


def gather_taps(const int8_t[::1] feature_maps, const int64_t[::1] offsets,
                const int64_t[::1] pixels, int8_t[:, :] out):
    """Sets out[tap, sample] = feature_maps[offsets[tap] + pixels[sample]]."""
    cdef Py_ssize_t tap, sample
    cdef const int8_t* shifted
    if out.shape[0] != offsets.shape[0] or out.shape[1] != pixels.shape[0]:
        raise ValueError(
            f"out has shape ({out.shape[0]}, {out.shape[1]}), "
            f"expected ({offsets.shape[0]}, {pixels.shape[0]}) (offsets, pixels)"
        )
    if out.shape[0] == 0 or out.shape[1] == 0:
        return
    min_index = np.min(offsets) + np.min(pixels)
    max_index = np.max(offsets) + np.max(pixels)
    if min_index < 0 or max_index >= feature_maps.shape[0]:
        raise ValueError(
            f"offsets + pixels range from {min_index} to {max_index}, "
            f"expected indices of feature_maps from 0 to {feature_maps.shape[0] - 1}"
        )
    with nogil:
        for tap in range(offsets.shape[0]):
            shifted = &feature_maps[0] + offsets[tap]
            for sample in range(pixels.shape[0]):
                out[tap, sample] = shifted[pixels[sample]]


def compute_histograms(const int8_t[:, :] features, const float[:, ::1] samples):
    """Returns [feature, bin, lane] sums of the rows of `samples` whose feature is in each bin."""
    cdef Py_ssize_t feature, sample, lane
    cdef float sums[LANE_COUNT]
    cdef float* bin_ptr
    if samples.shape[0] != features.shape[1] or samples.shape[1] != LANE_COUNT:
        raise ValueError(
            f"samples has shape ({samples.shape[0]}, {samples.shape[1]}), "
            f"expected ({features.shape[1]}, {<int>LANE_COUNT}) (columns of features, lanes)"
        )
    cdef float[:, :, ::1] bins = np.zeros((features.shape[0], BIN_COUNT, LANE_COUNT), np.float32)
    with nogil:
        for feature in range(features.shape[0]):
            for sample in range(features.shape[1]):
                bin_ptr = &bins[feature, (features[feature, sample] + 128) >> 2, 0]
                for lane in range(LANE_COUNT):
                    sums[lane] = bin_ptr[lane] + samples[sample, lane]
                for lane in range(LANE_COUNT):
                    bin_ptr[lane] = sums[lane]
    return np.asarray(bins)
