// Distinguishes H&E from hematoxylin with DAB by the hues of an image's stained pixels.
#pragma once

#include "preprocess/brightfield/samples.h"

namespace greenseg {

// Faded H&E can be brownish and a counterstain purple, so only strong evidence rejects an image.
enum class StainEvidence { kNone, kWeak, kStrong };

// An image with hematoxylin alone has no evidence of eosin or DAB, and suits both modalities.
class HueCounts {
 public:
  explicit HueCounts(const ColorSamples& samples);

  StainEvidence get_eosin_evidence() const;
  StainEvidence get_dab_evidence() const;

 private:
  bool exceeds_percent(int count, int percent) const {
    return 100 * count > percent * (pink_count_ + brown_count_ + blue_count_);
  }

  int pink_count_ = 0;  // includes purple
  int brown_count_ = 0;
  int blue_count_ = 0;
  int deep_pink_count_ = 0;   // a subset of the pink samples
  int deep_brown_count_ = 0;  // a subset of the brown samples
};

}  // namespace greenseg
