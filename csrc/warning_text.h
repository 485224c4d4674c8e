// The public text of each quality warning, for the C API and the Python bindings. It is outside the
// layered core because one text names a shipped model.
#pragma once

#include <vector>

#include "session/warnings.h"

namespace greenseg {

// Returns string literals, which docs/outputs.md explains.
inline std::vector<const char*> format_warnings(const QualityFlags& flags) {
  std::vector<const char*> texts;
  if (flags.is_modality_mismatch) texts.push_back("unsuitable image");
  if (flags.similar_modality == &kHAndE) texts.push_back("looks like H&E");
  if (flags.similar_modality == &kImmunostain) texts.push_back("looks like DAB: try ihc");
  if (flags.is_scale_uncertain) texts.push_back("uncertain scale");
  if (flags.is_out_of_focus) texts.push_back("out of focus");
  if (flags.is_saturated) texts.push_back("saturated");
  return texts;
}

}  // namespace greenseg
