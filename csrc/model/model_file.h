// Parses and verifies a model file's header. docs/model-format.md specifies the encoding.
#pragma once

#include "base/param_dict.h"

namespace greenseg {

constexpr char kMagic[] = "GREENSEG";
constexpr int kFormatVersion = 2;
constexpr size_t kMaxModelBytes = 1 << 28;

// Returns the sections of a file of any released version, migrated to the current version. Throws
// ModelError.
ParamDict parse_model_file(std::string_view file_content);

}  // namespace greenseg
