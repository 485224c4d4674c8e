// The decoder of kind "outlines", which fits star-convex polygons to candidate regions and scores
// them.
#pragma once

#include "instances/star_polygons/decoder_state.h"

namespace greenseg {

class OutlineDecoder : public InstanceDecoder {
 public:
  explicit OutlineDecoder(ParamDict& params);

  std::vector<std::string> get_map_names() const override {
    return {"foreground", "height", "tone", "second tone"};
  }
  std::unique_ptr<DecoderState> make_state() const override {
    return std::make_unique<OutlineDecoderState>(settings);
  }

  OutlineSettings settings;
};

std::unique_ptr<InstanceDecoder> read_outline_decoder(ParamDict& params);

}  // namespace greenseg
