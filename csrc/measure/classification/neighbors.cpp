#include "measure/classification/neighbors.h"

#include <tuple>

namespace greenseg {
namespace {

// The terms that a neighbor adds to each kernel's sums. They are integers, so the order of
// summation has no effect.
enum Term {
  kWeight = kKeyFeatureCount,
  kAxisAlignment,
  kCollinearity,
  kOffsetY,
  kOffsetX,
  kFirstProbability = 16,
  kTermCount = 32
};
using Terms = std::array<int16_t, kTermCount>;
static_assert(kOffsetX < kFirstProbability && kFirstProbability + kMaxClassCount <= kTermCount);

// A spatial index that sorts the nuclei into horizontal bands of height `radius_px`, and by x
// within each band.
class BandIndex {
 public:
  BandIndex(const NucleusFeatures& nuclei, int radius_px) : radius_px_(radius_px) {
    for (size_t i = 0; i < nuclei.count; ++i)
      entries_.emplace_back(nuclei.poses[i].y / radius_px, nuclei.poses[i].x, static_cast<int>(i));
    std::sort(entries_.begin(), entries_.end());
  }

  template <class Visit>
  void for_each_nearby(const Pose& pose, Visit visit) const {
    for (int band = pose.y / radius_px_ - 1; band <= pose.y / radius_px_ + 1; ++band) {
      const Entry first{band, pose.x - radius_px_, 0};
      const Entry last{band, pose.x + radius_px_, 0};
      for (auto entry = std::lower_bound(entries_.begin(), entries_.end(), first);
           entry != entries_.end() && *entry < last; ++entry)
        visit(std::get<2>(*entry));
    }
  }

 private:
  using Entry = std::tuple<int, int, int>;
  int radius_px_;
  std::vector<Entry> entries_;
};

// Returns 64 for a squared distance of 0, decreasing toward 0.
int compute_similarity(int squared_distance, int scale) {
  return 64 * scale * scale / (scale * scale + squared_distance);
}

}  // namespace

void compute_class_probabilities(const int8_t* scores, int class_count, double* probabilities) {
  double total = 0;
  for (int i = 0; i < class_count; ++i)
    total += probabilities[i] = compute_exp(scores[i] / double{kLogitScale});
  for (int i = 0; i < class_count; ++i) probabilities[i] /= total;
}

void compute_neighbor_features(const NucleusFeatures& nuclei, int radius_px, int8_t* features,
                               ThreadPool& thread_pool) {
  const int class_count = nuclei.class_count;
  const int count = static_cast<int>(nuclei.count);
  std::vector<Terms> terms(count);
  for (size_t i = 0; i < nuclei.count; ++i) {
    std::copy_n(nuclei.appearances + i * kAppearanceFeatureCount, kKeyFeatureCount,
                terms[i].begin());
    double probabilities[kMaxClassCount];
    compute_class_probabilities(nuclei.scores + i * class_count, class_count, probabilities);
    for (int class_index = 0; class_index < class_count; ++class_index)
      terms[i][kFirstProbability + class_index] =
          static_cast<int16_t>(255 * probabilities[class_index]);
    terms[i][kWeight] = 1;
  }
  const BandIndex band_index(nuclei, radius_px);
  const int max_squared_distance = radius_px * radius_px;
  const int near_squared_distance = std::min(max_squared_distance, 28 * 28);
  thread_pool.parallel_for(count, 64, Stage::kClasses, [&](Worker& worker, int begin, int end) {
    std::vector<int> squared_distances;
    for (int i = begin; i < end; ++i) {
      const Pose& pose = nuclei.poses[i];
      const Terms& center_terms = terms[i];
      int32_t sums[kKernelCount][kTermCount] = {};
      squared_distances.clear();
      band_index.for_each_nearby(pose, [&](int neighbor) {
        const Pose& neighbor_pose = nuclei.poses[neighbor];
        const int dy = neighbor_pose.y - pose.y;
        const int dx = neighbor_pose.x - pose.x;
        const int squared_distance = dy * dy + dx * dx;
        if (neighbor == i || squared_distance >= max_squared_distance) return;
        squared_distances.push_back(squared_distance);
        Terms neighbor_terms = terms[neighbor];
        neighbor_terms[kAxisAlignment] =
            (pose.axis_cos * neighbor_pose.axis_cos + pose.axis_sin * neighbor_pose.axis_sin) / 128;
        neighbor_terms[kCollinearity] =
            (pose.axis_cos * (dx * dx - dy * dy) + pose.axis_sin * 2 * dx * dy) /
            (squared_distance + 1);
        neighbor_terms[kOffsetY] = dy;
        neighbor_terms[kOffsetX] = dx;
        const auto compute_squared_difference = [&](KeyFeature feature) {
          return (neighbor_terms[feature] - center_terms[feature]) *
                 (neighbor_terms[feature] - center_terms[feature]);
        };
        const int distance_weight = 64 - 64 * squared_distance / max_squared_distance;
        const int appearance_similarity = compute_similarity(
            compute_squared_difference(kSize) + compute_squared_difference(kElongation) / 4 +
                2 * compute_squared_difference(kInnerFirstMean),
            20);
        const int context_similarity =
            compute_similarity(compute_squared_difference(kOuterFirstMean) +
                                   compute_squared_difference(kOuterSecondMean),
                               12);
        const int weights[kKernelCount] = {
            std::max(64 - 64 * squared_distance / near_squared_distance, 0), distance_weight,
            distance_weight * appearance_similarity * appearance_similarity >> 10,
            distance_weight * context_similarity * context_similarity >> 10};
        for (int kernel = 0; kernel < kKernelCount; ++kernel) {
          const auto weight = static_cast<int16_t>(weights[kernel]);
          for (int term = 0; term < kTermCount; ++term)
            sums[kernel][term] += weight * neighbor_terms[term];
        }
      });
      worker.profiler.add_ops(OpCount{340, 700} * (squared_distances.size() + 2));

      FeatureWriter writer(features + size_t(i) * get_neighbor_feature_count(class_count));
      squared_distances.resize(std::max<size_t>(squared_distances.size(), 6), max_squared_distance);
      std::partial_sort(squared_distances.begin(), squared_distances.begin() + 6,
                        squared_distances.end());
      for (const int rank : {0, 2, 5}) writer << compute_log2_x16(squared_distances[rank]) - 128;
      for (const int32_t* sum : sums) {
        const int weight = sum[kWeight] + 1;
        // The nucleus itself has weight 1, so the mean is defined without neighbors.
        const auto compute_mean = [&](int term) {
          return (sum[term] + center_terms[term]) / weight;
        };
        for (int class_index = 0; class_index < class_count; ++class_index)
          writer << compute_mean(kFirstProbability + class_index) - 128;
        for (int feature = 0; feature < kKeyFeatureCount; ++feature)
          writer << compute_mean(feature) << center_terms[feature] - compute_mean(feature);
        const double offset_y_sum = sum[kOffsetY];
        const double offset_x_sum = sum[kOffsetX];
        writer << compute_log2_x16(weight) - 128 << compute_mean(kAxisAlignment)
               << compute_mean(kCollinearity)
               << static_cast<int>(
                      2 * std::sqrt(offset_y_sum * offset_y_sum + offset_x_sum * offset_x_sum) /
                      weight);
      }
    }
  });
}

}  // namespace greenseg
