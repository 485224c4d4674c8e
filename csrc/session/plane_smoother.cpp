#include "session/plane_smoother.h"

#include <type_traits>

namespace greenseg {

void PlaneSmoother::push_plane(const Image& plane, int channel) {
  std::rotate(planes_, planes_ + 1, planes_ + 3);
  layout_ = {nullptr, plane.width, plane.height, 0, plane.sample_type, 1, 1};
  planes_[2].resize(plane.size() * static_cast<int>(plane.sample_type));
  const int width = plane.width;
  const int pitch = plane.pixel_stride;
  plane.dispatch_sample_type([&, width, pitch](auto type) {
    auto* output = reinterpret_cast<decltype(type)*>(planes_[2].data());
    for (int y = 0; y < plane.height; ++y, output += width) {
      const auto* samples = plane.get_samples<decltype(type)>(y, channel);
      for (int x = 0; x < width; ++x) output[x] = samples[x * pitch];
    }
  });
}

void PlaneSmoother::repeat_last_plane() {
  std::rotate(planes_, planes_ + 1, planes_ + 3);
  planes_[2] = planes_[1];
}

Image PlaneSmoother::compute_smoothed_plane() {
  smoothed_.resize(planes_[1].size());
  layout_.dispatch_sample_type([&](auto type) {
    using T = decltype(type);
    constexpr int kRounding = std::is_integral_v<T> ? 2 : 0;
    const T* previous = reinterpret_cast<const T*>(planes_[0].data());
    const T* center = reinterpret_cast<const T*>(planes_[1].data());
    const T* next = reinterpret_cast<const T*>(planes_[2].data());
    T* __restrict output = reinterpret_cast<T*>(smoothed_.data());
    const size_t pixel_count = layout_.size();
    for (size_t i = 0; i < pixel_count; ++i)
      output[i] = static_cast<T>((previous[i] + 2 * center[i] + next[i] + kRounding) / 4);
  });
  return make_view(smoothed_);
}

Image PlaneSmoother::make_view(const std::vector<uint8_t>& bytes) const {
  Image image = layout_;
  image.pixels = bytes.data();
  image.stride_bytes = ptrdiff_t{image.width} * static_cast<int>(image.sample_type);
  return image;
}

}  // namespace greenseg
