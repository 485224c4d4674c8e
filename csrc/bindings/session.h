// Runs a session's operations without the GIL.
#pragma once

#include "bindings/result.h"

namespace greenseg {

template <class Operation>
auto run_without_gil(Session& session, Operation operation) {
  session.prepare_operation();  // It reads environment variables, which the GIL protects.
  const py::gil_scoped_release released;
  return operation();
}

// Calls operation(read_image), where read_image acquires the GIL and calls `read_array`.
template <class Operation>
auto run_with_image_reader(Session& session, const py::function& read_array, Operation operation) {
  py::array current_array;
  const ImageReader read_image = [&](int index) {
    const py::gil_scoped_acquire acquired;
    current_array = read_array(index);
    return as_image(current_array);
  };
  return run_without_gil(session, [&] { return operation(read_image); });
}

}  // namespace greenseg
