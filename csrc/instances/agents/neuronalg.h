// The decoder of kind "agents", which implements NeuronAlg from phase 2 onward. Phase 1 is the
// model's preprocessor and pixel graph.
#pragma once

#include "instances/instance_decoder.h"

namespace greenseg {

std::unique_ptr<InstanceDecoder> read_agent_decoder(ParamDict& params);

}  // namespace greenseg
