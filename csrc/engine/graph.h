// A graph transforms int8 feature maps in a sequence of passes. It is the engine's only type of
// program: graphs score pixels, candidate regions and outline rays. Within a pass, operations
// produce planes, which are intermediate results that exist only in the arena.
#pragma once

#include <variant>
#include <vector>

#include "base/param_dict.h"
#include "kernels/kernels.h"

namespace greenseg {

constexpr int kMaxLevel = 6;
constexpr int kStripRows = 8;
// The arena's base address advances by one strip at a time, so each plane reuses its margin rows
// without a copy, and its new rows overwrite the next plane's oldest. This is the largest advance.
constexpr int kMaxSlideRows = 512;

struct Tap {
  int plane, dy, dx;
};

// Loads a feature map into a pass, from the same pyramid level or an adjacent one.
struct Import {
  int map_index;
  int level_difference;  // the map's level minus the pass's level
};

struct Margin {
  int rows = 0;
  int columns = 0;
};

// An operation produces one plane, or one for each head of a forest.
struct Operation {
  std::variant<Import, FilterCode, MinMaxCode, ForestCode, LookupCode, LocalBinaryPatternCode,
               ArgmaxCode, SelectCode>
      code;
  std::vector<Tap> taps;  // all reads; before planning, the offsets in `code` index this list
  int first_plane = 0;
  int plane_count = 1;
  Margin margin;  // how far beyond the strip later operations read the output planes
};

struct Pass {
  // A plane that is stored as a feature map.
  struct Output {
    int plane, map_index;
  };
  int level = 0;  // at level n, a pixel spans 2^n working pixels
  std::vector<Operation> operations;
  std::vector<Output> outputs;
  std::vector<int32_t> plane_offsets;  // the arena offset of each plane's pixel (0, 0)
  size_t arena_bytes = 0;
  int halo_px = 0;  // how far beyond a graph output later passes read `outputs`, in working pixels
};

struct Graph {
  int input_count = 0;  // maps 0 to input_count - 1 are the inputs, at level 0
  std::vector<Pass> passes;
  std::vector<int> outputs;
  std::vector<int> map_levels;
  std::vector<int> map_slots;  // maps with disjoint lifetimes share a storage slot
  int slot_count = 0;
  // In working pixels. No input beyond this distance affects an output.
  int receptive_field_radius = 0;
  int alignment = 1;  // the pixel size of the coarsest level, in working pixels
};

Graph read_graph(ParamDict& params);

// Reads a graph that must have the given numbers of inputs and outputs, and outputs at level 0.
// `role` names the graph in error messages.
Graph read_graph(ParamDict& params, size_t input_count, size_t output_count,
                 const std::string& role);

// Reads a graph as above, to run on a FeatureTable. The table's rows are independent, and so are
// columns that are more than `max_radius` apart.
Graph read_table_graph(ParamDict& params, size_t input_count, size_t output_count,
                       const std::string& role, int max_radius = 0);

// Lays out each pass's arena, converts taps to offsets, and computes the receptive field and the
// storage slots.
void plan_graph(Graph& graph);

}  // namespace greenseg
