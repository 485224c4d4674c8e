// An instance decoder converts the output maps of a model's pixel graph to object instances.
#pragma once

#include "base/rasterization.h"
#include "engine/patches.h"

namespace greenseg {

// Holds one session's scratch memory and the instances of the last decode_instances() call.
class DecoderState {
 public:
  virtual ~DecoderState() = default;

  // Decodes the instances. `maps` are in the order of InstanceDecoder::get_map_names(). Returns the
  // final foreground log-odds, or an empty map if the decoder has none.
  virtual FeatureMap decode_instances(const FeatureMap* maps, ThreadPool& thread_pool) = 0;

  // Where instances overlap, the one with the higher index occludes the other.
  virtual int get_instance_count() const = 0;
  // An instance is discarded as a duplicate if less than this percentage of its area is unoccluded.
  virtual int get_min_visible_percent() const { return 0; }
  // Returns a value from 0 to 1.
  virtual double compute_confidence(int instance_index) const = 0;
  // Sets `runs` to the image pixels whose centers lie inside the instance. This is thread-safe.
  virtual void rasterize_instance(int instance_index, const Grid& grid, const Image& image,
                                  RleMask& runs) const = 0;
};

// A decoder is immutable and belongs to a model.
class InstanceDecoder {
 public:
  virtual ~InstanceDecoder() = default;

  // Returns the names of the input maps. The first map has high values on objects.
  virtual std::vector<std::string> get_map_names() const = 0;

  // Returns whether an instance depends only on its neighborhood, so that a slide can be tiled.
  virtual bool is_local() const { return true; }
  // Returns the patch layout on which the pixel graph must run.
  virtual PatchLayout get_patch_layout() const { return {}; }
  // Returns the downscale factor, relative to the default scale, that applies when no scale is
  // given.
  virtual double compute_downscale_factor(const Image&) const { return 1; }

  virtual std::unique_ptr<DecoderState> make_state() const = 0;
};

}  // namespace greenseg
