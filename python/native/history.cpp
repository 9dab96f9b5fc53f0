#include "history.hpp"

#include <nanobind/stl/optional.h>

namespace cudaipc::python {
namespace {

using Store = Endpoint<cudaipc_store>;
using Pin = Endpoint<cudaipc_pin>;

nb::tuple span_of(const Store& self, Timeout timeout) {
  cudaipc_span span{};
  self.wait(timeout, [&](cudaipc_store* handle, int64_t timeout_ms) {
    return cudaipc_store_get_span(handle, timeout_ms, &span);
  });
  return nb::make_tuple(span.first, span.stop);
}

uint64_t index_at(const Store& self, uint64_t clock_time, Timeout timeout) {
  uint64_t index = 0;
  self.wait(timeout, [&](cudaipc_store* handle, int64_t timeout_ms) {
    return cudaipc_store_index_at(handle, clock_time, timeout_ms, &index);
  });
  return index;
}

// The pin, and the span that it has.
nb::tuple pin(const Store& self, uint64_t first, uint64_t stop, Timeout timeout) {
  cudaipc_span span{first, stop};
  cudaipc_pin* made = nullptr;
  self.wait(timeout, [&](cudaipc_store* handle, int64_t timeout_ms) {
    return cudaipc_store_pin(handle, &span, timeout_ms, &made);
  });
  return nb::make_tuple(Pin({made, cudaipc_pin_close}, "The Pin is closed", nullptr), span.first,
                        span.stop);
}

}  // namespace

void bind_history(nb::module_& module, nb::class_<Store>& store) {
  nb::class_<Pin>(module, "Pin").def("close", &Pin::close);
  const auto timeout = nb::arg("timeout").none();
  store.def("span", span_of, timeout)
      .def("index_at", index_at, nb::arg("clock_time"), timeout)
      .def("pin", pin, nb::arg("first"), nb::arg("stop"), timeout);
}

}  // namespace cudaipc::python
