// Segments the nuclei of a z-stack as 3D objects. The planes are read once for detection and again
// for rasterization and measurement, so that only a few are in memory at a time.
#pragma once

#include "session/session.h"
#include "session/volume_measurements.h"

namespace greenseg {

class Stack {
 public:
  // Segments and links the planes. `session` must be prepared. Throws as Session::segment does.
  Stack(Session& session, const ImageReader& read_plane, int plane_count, const Options& options);

  // Writes the labels of the next plane, starting at z = 0, and measures that plane's pixels.
  void rasterize_plane(const Image& plane, uint32_t* labels);

  // Restarts rasterization at z = 0, and discards the measurements.
  void rewind();

  // Requires that every plane has been rasterized. The result has no foreground or cell masks.
  Result get_result() const;

  // For training: links again with other graphs, and keeps every proposal and its features.
  const LinkResult& relink_planes(const LinkerModel& linker_model);
  const SectionStack& get_sections() const { return *sections_; }

 private:
  void detect_sections(Session& session, const ImageReader& read_plane, const Options& options);
  void link_planes(const LinkerModel& linker_model, bool for_training);
  void check_plane(const Image& plane) const;

  int plane_count_;
  Image layout_{};  // Without pixels.
  Result result_{};
  std::vector<Worker> workers_;
  const Kernels& kernels_;
  std::optional<SectionStack> sections_;
  LinkResult link_result_;
  int next_z_ = 0;
  size_t next_slice_index_ = 0;
  VolumeMeasurements measurements_;
};

}  // namespace greenseg
