// Binds image conversion, and the detection of DAB and of the ultrasound scan area.
#include "bindings/arrays.h"
#include "preprocess/brightfield/hues.h"
#include "preprocess/channel_sampling.h"
#include "preprocess/ultrasound/scan_area.h"

namespace greenseg {
namespace {

Array<uint8_t> convert_to_rgb8(const py::array& pixels) {
  const Image image = as_image(pixels);
  SingleThreadPool single_thread;
  ImageConverter converter;
  const Image rgb =
      converter.convert_to_rgb(image, compute_uint8_scaling(image), single_thread.pool);
  Array<uint8_t> rgb_array({rgb.height, rgb.width, 3});
  for (int y = 0; y < rgb.height; ++y)
    std::copy_n(rgb.get_row(y), 3 * rgb.width, rgb_array.mutable_data(y));
  return rgb_array;
}

// Returns (x, y, width, height).
std::array<int, 4> find_scan_box(const py::array& pixels) {
  const Image image = as_image(pixels);
  SingleThreadPool single_thread;
  ImageConverter converter;
  const Box area = find_scan_area(
      converter.convert_to_gray(image, compute_uint8_scaling(image), single_thread.pool),
      single_thread.pool.get_main_worker().profiler);
  return {area.x, area.y, area.width, area.height};
}

bool has_dab_stain(const py::array& pixels) {
  const Image image = as_image(pixels);
  require_rgb_or_gray(image);
  return HueCounts(ColorSamples(image, compute_uint8_scaling(image))).get_dab_evidence() !=
         StainEvidence::kNone;
}

}  // namespace

void bind_images(py::module_& module) {
  module.def("convert_to_rgb8", convert_to_rgb8);
  module.def("has_dab_stain", has_dab_stain);
  module.def("find_scan_area", find_scan_box);
}

}  // namespace greenseg
