// Computes the parts of a graph's execution plan that do not depend on the image.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "engine/graph.h"

namespace greenseg {
namespace {

// Iterates backward from the last operation, so that each plane's margin covers all reads of it.
void compute_margins(Pass& pass) {
  std::vector<Margin> required_margins(pass.plane_offsets.size());
  for (auto operation = pass.operations.rbegin(); operation != pass.operations.rend();
       ++operation) {
    Margin& margin = operation->margin;
    for (int plane = operation->first_plane;
         plane < operation->first_plane + operation->plane_count; ++plane) {
      margin.rows = std::max(margin.rows, required_margins[plane].rows);
      margin.columns = std::max(margin.columns, required_margins[plane].columns);
    }
    const Import* import = std::get_if<Import>(&operation->code);
    // Upsampling writes pairs of columns.
    if (import && import->level_difference > 0) margin.columns += margin.columns % 2;
    check_range(std::max(margin.rows, margin.columns), 0, kMaxMargin,
                "the total offset along a chain of taps");
    for (const Tap& tap : operation->taps) {
      Margin& source_margin = required_margins[tap.plane];
      source_margin.rows = std::max(source_margin.rows, margin.rows + std::abs(tap.dy));
      source_margin.columns = std::max(source_margin.columns, margin.columns + std::abs(tap.dx));
    }
  }
}

// A plane without margin rows has no state between strips, so its storage is reused after its last
// read.
void lay_out_arena(Pass& pass) {
  std::vector<size_t> last_read(pass.plane_offsets.size());
  for (size_t index = 0; index < pass.operations.size(); ++index) {
    const Operation& operation = pass.operations[index];
    std::fill_n(&last_read[operation.first_plane], operation.plane_count, index);
    for (const Tap& tap : operation.taps) last_read[tap.plane] = index;
  }
  for (const Pass::Output& output : pass.outputs) last_read[output.plane] = pass.operations.size();

  std::vector<int> slot_planes;  // the most recent plane in each shared slot
  int32_t row_count = 0;
  for (size_t index = 0; index < pass.operations.size(); ++index) {
    const Operation& operation = pass.operations[index];
    for (int plane = operation.first_plane; plane < operation.first_plane + operation.plane_count;
         ++plane) {
      if (operation.margin.rows == 0) {
        const auto free_slot =
            std::find_if(slot_planes.rbegin(), slot_planes.rend(),
                         [&](int slot_plane) { return last_read[slot_plane] < index; });
        if (free_slot != slot_planes.rend()) {
          pass.plane_offsets[plane] = pass.plane_offsets[std::exchange(*free_slot, plane)];
          continue;
        }
        slot_planes.push_back(plane);
      }
      pass.plane_offsets[plane] = (row_count + operation.margin.rows) * kStride;
      row_count += kStripRows + 2 * operation.margin.rows;
    }
  }
  // Kernels add offsets to the address of a margin pixel, which can be above row 0.
  pass.arena_bytes =
      static_cast<size_t>(kMaxMargin + row_count + kSpareRows + kMaxSlideRows) * kStride;
}

void bind_offsets(const Pass& pass, Operation& operation) {
  const auto bind_offset = [&](int32_t& offset) {
    const Tap& tap = operation.taps[offset];
    offset = pass.plane_offsets[tap.plane] + tap.dy * kStride + tap.dx;
  };
  const auto bind_offset_list = [&](std::vector<int32_t>& offsets) {
    std::for_each(offsets.begin(), offsets.end(), bind_offset);
  };
  if (auto* filter = std::get_if<FilterCode>(&operation.code)) bind_offset_list(filter->offsets);
  if (auto* min_max = std::get_if<MinMaxCode>(&operation.code)) bind_offset_list(min_max->offsets);
  if (auto* argmax = std::get_if<ArgmaxCode>(&operation.code)) bind_offset_list(argmax->offsets);
  if (auto* select = std::get_if<SelectCode>(&operation.code)) bind_offset_list(select->offsets);
  if (auto* pattern = std::get_if<LocalBinaryPatternCode>(&operation.code))
    bind_offset_list(pattern->offsets);
  if (auto* lookup = std::get_if<LookupCode>(&operation.code)) bind_offset(lookup->offset);
  if (auto* forest = std::get_if<ForestCode>(&operation.code)) {
    bind_offset_list(forest->offsets);
    bind_offset(forest->gate_offset);
    for (int head = 0; head < forest->head_count; ++head) {
      bind_offset(forest->base_offsets[head]);
      forest->output_offsets[head] = pass.plane_offsets[operation.first_plane + head];
    }
  }
}

// Iterates backward from the outputs, and accumulates the distance that each pass reads.
void compute_receptive_field(Graph& graph) {
  std::vector<int> map_halos_px(graph.map_levels.size());
  for (auto pass = graph.passes.rbegin(); pass != graph.passes.rend(); ++pass) {
    for (const Pass::Output& output : pass->outputs)
      pass->halo_px = std::max(pass->halo_px, map_halos_px[output.map_index]);
    for (const Operation& operation : pass->operations) {
      const Import* import = std::get_if<Import>(&operation.code);
      if (import == nullptr) continue;
      const int upsampling_margin = import->level_difference > 0 ? 2 : 0;
      const int read_distance =
          std::max(operation.margin.rows, operation.margin.columns) + upsampling_margin;
      map_halos_px[import->map_index] =
          std::max(map_halos_px[import->map_index], pass->halo_px + (read_distance << pass->level));
    }
    graph.alignment = std::max(graph.alignment, 1 << pass->level);
  }
  graph.receptive_field_radius = *std::max_element(map_halos_px.begin(), map_halos_px.end());
}

void assign_slots(Graph& graph) {
  const int pass_count = static_cast<int>(graph.passes.size());
  std::vector<int> last_use(graph.map_levels.size());
  for (int index = 0; index < pass_count; ++index) {
    for (const Pass::Output& output : graph.passes[index].outputs)
      last_use[output.map_index] = index;
    for (const Operation& operation : graph.passes[index].operations) {
      if (const Import* import = std::get_if<Import>(&operation.code))
        last_use[import->map_index] = index;
    }
  }
  for (const int map_index : graph.outputs) last_use[map_index] = pass_count;

  std::vector<int> slot_maps;  // the most recent map in each slot
  graph.map_slots.assign(last_use.size(), -1);
  for (int index = 0; index < pass_count; ++index) {
    for (const Pass::Output& output : graph.passes[index].outputs) {
      auto slot = std::find_if(slot_maps.begin(), slot_maps.end(), [&](int map_index) {
        return last_use[map_index] < index &&
               graph.map_levels[map_index] == graph.map_levels[output.map_index];
      });
      if (slot == slot_maps.end()) slot = slot_maps.insert(slot, 0);
      *slot = output.map_index;
      graph.map_slots[output.map_index] = static_cast<int>(slot - slot_maps.begin());
    }
  }
  graph.slot_count = static_cast<int>(slot_maps.size());
}

}  // namespace

void plan_graph(Graph& graph) {
  for (Pass& pass : graph.passes) {
    compute_margins(pass);
    lay_out_arena(pass);
    for (Operation& operation : pass.operations) bind_offsets(pass, operation);
  }
  compute_receptive_field(graph);
  assign_slots(graph);
}

}  // namespace greenseg
