// Smooths one channel of a stack along z with the kernel (1, 2, 1) / 4, which stabilizes faint
// outlines. It stores three planes.
#pragma once

#include <vector>

#include "base/image.h"

namespace greenseg {

class PlaneSmoother {
 public:
  void push_plane(const Image& plane, int channel);

  // Pushes a copy of the latest plane, as padding at either end of the stack.
  void repeat_last_plane();

  // Both images are valid until the next call that modifies the smoother.
  Image get_center_plane() const { return make_view(planes_[1]); }
  Image compute_smoothed_plane();

 private:
  Image make_view(const std::vector<uint8_t>& bytes) const;

  Image layout_{};  // Without pixels.
  std::vector<uint8_t> planes_[3];
  std::vector<uint8_t> smoothed_;
};

}  // namespace greenseg
