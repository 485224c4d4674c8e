// The decoder of kind "mask", which thresholds the foreground and applies NS-GUSL's
// post-processing. It removes small components, fills holes, and splits components at their
// concavities.
#pragma once

#include "instances/instance_decoder.h"

namespace greenseg {

std::unique_ptr<InstanceDecoder> read_mask_decoder(ParamDict& params);

}  // namespace greenseg
