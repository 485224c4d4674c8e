// The only code that depends on format version 1, whose fields have a fixed order and no keys. That
// layout has been released, and must not change.
#pragma once

#include "base/param_dict.h"

namespace greenseg {

// Assigns each value its key. The components that read the values validate them, as for any file.
ParamDict upgrade_format_1(std::string_view payload);

}  // namespace greenseg
