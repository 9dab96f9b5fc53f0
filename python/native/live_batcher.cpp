#include <nanobind/stl/optional.h>

#include "arrays.hpp"
#include "transform.hpp"

namespace cudaipc::python {
namespace {

using namespace nb::literals;
using LiveBatcher = Endpoint<cudaipc_live_batcher>;

LiveBatcher open_live_batcher(const Transform& transform, double max_wait_ms, double align_ms,
                              int delivery, int reconnect, uint32_t buffer_size, uint32_t max_held,
                              double max_rate, int64_t connection_timeout_ms, int device,
                              int64_t stall_timeout_ms) {
  cudaipc_subscriber_options subscriber = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  subscriber.delivery = static_cast<cudaipc_delivery>(delivery);
  subscriber.reconnect = static_cast<cudaipc_reconnect>(reconnect);
  subscriber.buffer_size = buffer_size;
  subscriber.max_held = max_held;
  subscriber.max_rate = max_rate;
  subscriber.connection_timeout_ms = connection_timeout_ms;
  subscriber.cuda_device_id = device;
  subscriber.stall_timeout_ms = stall_timeout_ms;
  const cudaipc_live_batcher_options options{sizeof options, max_wait_ms, align_ms, &subscriber};
  cudaipc_live_batcher* handle = nullptr;
  check(cudaipc_live_batcher_open(nullptr, 0, &options, transform.handle().get(), &handle));
  return {{handle, cudaipc_live_batcher_close},
          "The LiveBatcher is closed",
          cudaipc_live_batcher_take_warning};
}

// The batch, its rows' addresses, and their frames.
nb::tuple next_batch(const LiveBatcher& self, Timeout timeout) {
  auto owner = std::make_shared<BatchOwner>();
  self.wait(timeout, [&](cudaipc_live_batcher* handle, int64_t timeout_ms) {
    return cudaipc_live_batcher_get(handle, timeout_ms, &owner->handle);
  });
  nb::list addresses;
  nb::list frames;
  for (size_t row = 0; row < cudaipc_batch_get_info(owner->handle)->streams; ++row) {
    const char* address = nullptr;
    auto frame = std::make_shared<FrameOwner>();
    check(cudaipc_batch_take_frame(owner->handle, row, &address, &frame->handle));
    addresses.append(nb::bytes(address));
    frames.append(frame->handle != nullptr ? nb::cast(Frame(std::move(frame))) : nb::none());
  }
  return nb::make_tuple(Batch(std::move(owner)), addresses, frames);
}

// These may have to wait while a reading thread maps a camera's memory.
template <typename Call>
void call_with_address(const LiveBatcher& self, const nb::bytes& address, const Call& call) {
  check(without_gil(
      [&, held = self.handle(), text = address.c_str()] { return call(held.get(), text); }));
}

}  // namespace

void bind_live_batcher(nb::module_& module) {
  module.def("open_live_batcher", open_live_batcher);
  nb::class_<LiveBatcher>(module, "LiveBatcher")
      .def_prop_ro("closed", &LiveBatcher::closed)
      .def("close", &LiveBatcher::close)
      .def("get", next_batch, "timeout"_a.none())
      .def("fileno",
           [](const LiveBatcher& self) {
             int fd = -1;
             check(without_gil([&, held = self.handle()] {
               return cudaipc_live_batcher_get_fd(held.get(), &fd);
             }));
             return fd;
           })
      .def("add",
           [](const LiveBatcher& self, const nb::bytes& address) {
             call_with_address(self, address, cudaipc_live_batcher_add);
           })
      .def("remove",
           [](const LiveBatcher& self, const nb::bytes& address) {
             call_with_address(self, address, cudaipc_live_batcher_remove);
           })
      .def("stats", [](const LiveBatcher& self, const nb::bytes& address) {
        cudaipc_subscriber_stats now{};
        now.struct_size = sizeof now;
        call_with_address(self, address, [&](cudaipc_live_batcher* handle, const char* text) {
          return cudaipc_live_batcher_get_stats(handle, text, &now);
        });
        return as_tuple(now);
      });
}

}  // namespace cudaipc::python
