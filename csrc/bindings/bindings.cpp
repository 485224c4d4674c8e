// Defines the module greenseg._core, and binds the queries about the host machine.
#include "base/system.h"
#include "bindings/result.h"

namespace greenseg {

PYBIND11_MODULE(_core, module) {
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.attr("MAX_THREADS") = kMaxThreads;
  module.attr("GRID_G_PER_KWH") = EnergyOptions{}.grid_g_per_kwh;
  module.attr("LOGIT_SCALE") = kLogitScale;
  module.def("get_instruction_set", [] { return select_kernels().name; });
  module.def("list_instruction_sets", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : get_available_kernels()) names.emplace_back(kernels->name);
    return names;
  });
  module.def("read_board_name", [] { return py::bytes(read_board_name()); });
  module.def("compute_equation_8_j", compute_equation_8_j);
  module.def("compute_carbon_g", [](double joules) { return compute_carbon_g(joules, {}); });
  module.def("tune_heap", tune_heap);
  bind_model(module);
  bind_counting(module);
  bind_options(module);
  bind_result(module);
  bind_tiling(module);
  bind_session(module);
  bind_stacks(module);
  bind_images(module);
  bind_exports(module);
  bind_training(module);
}

}  // namespace greenseg
