// Converts between NumPy arrays and the core's views.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "session/session.h"

namespace py = pybind11;

namespace greenseg {

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline std::string format_shape(const py::array& array) { return py::str(array.attr("shape")); }

// Returns a view of `pixels`, which has the shape (height, width, channels). An array that skips a
// fourth byte, or that reverses B, G, R, needs no copy.
inline Image as_image(const py::array& pixels) {
  constexpr int kMaxPixelStrideBytes = 4096;
  const py::dtype dtype = pixels.dtype();
  const bool is_supported_dtype = dtype.equal(py::dtype::of<uint8_t>()) ||
                                  dtype.equal(py::dtype::of<uint16_t>()) ||
                                  dtype.equal(py::dtype::of<float>());
  if (!is_supported_dtype || pixels.ndim() != 3 ||
      std::max({pixels.shape(0), pixels.shape(1), pixels.shape(2)}) > INT32_MAX) {
    throw std::invalid_argument("pixels has the shape " + format_shape(pixels) + " and the dtype " +
                                std::string(py::str(dtype)) +
                                ", expected height x width x channels of uint8, uint16 or float32");
  }
  const py::ssize_t sample_bytes = pixels.itemsize();
  const py::ssize_t channel_count = pixels.shape(2);
  const py::ssize_t width = pixels.shape(1);
  const py::ssize_t channel_stride_bytes = channel_count > 1 ? pixels.strides(2) : sample_bytes;
  const py::ssize_t pixel_stride_bytes =
      width > 1 ? pixels.strides(1) : channel_count * sample_bytes;
  if (std::abs(channel_stride_bytes) != sample_bytes || pixel_stride_bytes % sample_bytes != 0 ||
      pixel_stride_bytes < channel_count * sample_bytes ||
      pixel_stride_bytes > kMaxPixelStrideBytes) {
    throw std::invalid_argument(
        "pixels has the strides " + std::string(py::str(pixels.attr("strides"))) +
        ", expected contiguous channels and a positive pixel stride of at most " +
        std::to_string(kMaxPixelStrideBytes) + " bytes");
  }
  const Image image{static_cast<const uint8_t*>(pixels.data()) +
                        std::min<py::ssize_t>(channel_stride_bytes, 0) * (channel_count - 1),
                    static_cast<int>(width),
                    static_cast<int>(pixels.shape(0)),
                    pixels.shape(0) > 1 ? pixels.strides(0) : width * pixel_stride_bytes,
                    static_cast<SampleType>(sample_bytes),
                    static_cast<int>(channel_count),
                    static_cast<int>(pixel_stride_bytes / sample_bytes),
                    channel_stride_bytes < 0};
  check_image(image);
  return image;
}

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

template <class T>
Array<T> to_array(const T* values, std::vector<py::ssize_t> shape) {
  return Array<T>(std::move(shape), values);
}

inline Array<int8_t> to_array(const FeatureMap& map) {
  return to_array(map.data, {map.height, map.width});
}

// Returns a copy of `values` with the shape (-1, *row_shape).
template <class T>
Array<T> to_row_array(const std::vector<T>& values, std::vector<py::ssize_t> row_shape = {}) {
  py::ssize_t row_count = values.size();
  for (const py::ssize_t length : row_shape) row_count /= length;
  row_shape.insert(row_shape.begin(), row_count);
  return to_array(values.data(), row_shape);
}

// Maps the working grid to the source image. All members are in source pixels.
struct GridTransform {
  explicit GridTransform(const Grid& grid)
      : step_x(static_cast<double>(grid.x.spacing) / kSpacingOne),
        step_y(static_cast<double>(grid.y.spacing) / kSpacingOne),
        left(grid.x.first_index * step_x - grid.x.origin),
        top(grid.y.first_index * step_y - grid.y.origin) {}

  double step_x, step_y;  // The size of one working pixel.
  double left, top;
};

// A pool that uses only the calling thread. Construct it with the GIL held, because it reads
// environment variables.
struct SingleThreadPool {
  std::vector<Worker> workers;
  ThreadPool pool{workers, 1, select_kernels()};
};

void bind_model(py::module_& module);
void bind_session(py::module_& module);
void bind_counting(py::module_& module);
void bind_stacks(py::module_& module);
void bind_images(py::module_& module);
void bind_exports(py::module_& module);
void bind_training(py::module_& module);

}  // namespace greenseg
