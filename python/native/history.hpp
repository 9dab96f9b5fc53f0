#pragma once

#include "calls.hpp"

namespace cudaipc::python {

// Adds to a store what it has for the last seconds of a live history.
void bind_history(nb::module_& module, nb::class_<Endpoint<cudaipc_store>>& store);

}  // namespace cudaipc::python
