// Union-find and run adjacency, for labeling the connected components of a list of runs.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace greenseg {

// A run covers columns [begin, end) of row y.
struct Run {
  int y, begin, end;
};

// The root of a set is its smallest member, so the result is independent of the order of merges.
class DisjointSets {
 public:
  void reset(size_t member_count) {
    parents_.resize(member_count);
    std::iota(parents_.begin(), parents_.end(), 0);
  }
  int find_root(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  // Returns the root of the merged set.
  int merge_sets(int a, int b) {
    a = find_root(a);
    b = find_root(b);
    return parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<int> parents_;
};

// Calls visit(upper, lower) with the indices of runs in consecutive rows that overlap when extended
// by `max_gap` columns: 0 gives 4-connectivity and 1 gives 8-connectivity. `runs` must be in raster
// order.
template <class Visitor>
void for_each_adjacent_run_pair(const std::vector<Run>& runs, int max_gap, Visitor visit) {
  const int run_count = static_cast<int>(runs.size());
  int first_upper = 0;
  for (int lower = 0; lower < run_count; ++lower) {
    const Run& run = runs[lower];
    while (runs[first_upper].y < run.y - 1 ||
           (runs[first_upper].y < run.y && runs[first_upper].end + max_gap <= run.begin)) {
      ++first_upper;
    }
    for (int upper = first_upper; runs[upper].y < run.y && runs[upper].begin < run.end + max_gap;
         ++upper) {
      visit(upper, lower);
    }
  }
}

}  // namespace greenseg
