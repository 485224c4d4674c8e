#include "preprocess/ultrasound/scan_area.h"

namespace greenseg {
namespace {

constexpr int kBlackTolerance = 7;  // of 255; JPEG leaves this much noise on a margin
constexpr int kMaxBlackLevel = 48;  // the black level of video is 16
constexpr int kNeighborOffset = 3;  // pixels; text strokes are thinner than twice this
constexpr int kMinScanSide = 16;    // pixels; a smaller foreground area is not a scan
// A run whose sum is smaller than the largest by more than this factor is a bar or a banner.
constexpr int kMaxRunSumRatio = 5;

struct ProfileRun {
  int begin, end;
  int64_t sum;
};

// Returns the extent from the first to the last large run of counts above `threshold_percent` of
// the maximum. A shadow, a cyst or the gap in a dual view may lie between the runs.
ProfileRun find_foreground_extent(const std::vector<int>& counts, int threshold_percent) {
  const int threshold = *std::max_element(counts.begin(), counts.end()) * threshold_percent / 100;
  std::vector<ProfileRun> runs;
  int64_t max_sum = 0;
  for (int index = 0; index < static_cast<int>(counts.size()); ++index) {
    if (counts[index] <= threshold) continue;
    if (runs.empty() || runs.back().end < index) runs.push_back({index, index, 0});
    runs.back().end = index + 1;
    runs.back().sum += counts[index];
    max_sum = std::max(max_sum, runs.back().sum);
  }
  ProfileRun extent{0, 0, 0};
  for (const ProfileRun& run : runs) {
    if (kMaxRunSumRatio * run.sum >= max_sum)
      extent = {extent.sum ? extent.begin : run.begin, run.end, extent.sum + run.sum};
  }
  return extent;
}

// The gray levels of the margins, which are uniform, unlike speckle.
struct MarginLevels {
  uint8_t black_level = kBlackTolerance;
  // The level of a light border, as around a screenshot. The default lies within the black range.
  uint8_t border_level = 2;

  explicit MarginLevels(GrayImage frame) {
    int uniform_counts[256] = {};
    int sample_count = 0;
    for (int y = kNeighborOffset; y < frame.height; y += 1 + frame.height / 96) {
      const uint16_t* above = frame.get_row(y - kNeighborOffset);
      const uint16_t* row = frame.get_row(y);
      for (int x = kNeighborOffset; x < frame.width; x += 1 + frame.width / 96, ++sample_count) {
        uniform_counts[row[x]] += row[x] == above[x] && row[x] == row[x - kNeighborOffset];
      }
    }
    for (int level = kBlackTolerance; level < 256; ++level) {
      if (uniform_counts[level] <= sample_count / 20) continue;
      if (level <= kMaxBlackLevel)
        black_level = static_cast<uint8_t>(level + kBlackTolerance);
      else
        border_level = static_cast<uint8_t>(level);
    }
  }

  // Uses 8-bit arithmetic, so that the loops over a frame are vectorized with 8-bit lanes.
  bool is_foreground(uint16_t gray) const {
    const auto value = static_cast<uint8_t>(gray);
    return (value > black_level) & (static_cast<uint8_t>(value - border_level + 2) > 4);
  }
};

}  // namespace

Box find_scan_area(GrayImage frame, Profiler& profiler) {
  profiler.enter_stage(Stage::kNormalize);
  const MarginLevels margins(frame);
  std::vector<int> column_counts(frame.width);
  std::vector<int> row_counts(frame.height);
  // Text is thin, so a pixel counts only if its neighbors above and below are foreground too.
  for (int y = kNeighborOffset; y < frame.height - kNeighborOffset; ++y) {
    const uint16_t* above = frame.get_row(y - kNeighborOffset);
    const uint16_t* row = frame.get_row(y);
    const uint16_t* below = frame.get_row(y + kNeighborOffset);
    for (int x = 0; x < frame.width; ++x)
      column_counts[x] += margins.is_foreground(above[x]) & margins.is_foreground(row[x]) &
                          margins.is_foreground(below[x]);
  }
  const ProfileRun extent_x = find_foreground_extent(column_counts, 20);
  for (int y = 0; y < frame.height; ++y) {
    const uint16_t* row = frame.get_row(y);
    row_counts[y] = static_cast<int>(
        std::count_if(row + extent_x.begin, row + extent_x.end,
                      [&](uint16_t value) { return margins.is_foreground(value); }));
  }
  const ProfileRun extent_y = find_foreground_extent(row_counts, 30);
  profiler.add_ops(OpCount{24, 16} * (static_cast<uint64_t>(frame.width) * frame.height));
  const Box area{extent_x.begin, extent_y.begin, extent_x.end - extent_x.begin,
                 extent_y.end - extent_y.begin};
  return std::min(area.width, area.height) < kMinScanSide ? Box{0, 0, frame.width, frame.height}
                                                          : area;
}

}  // namespace greenseg
