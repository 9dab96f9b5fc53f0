// cudaipc._native: the C API, as plainly as Python can call it. The package wraps it for users.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "discovery.hpp"
#include "dlpack.hpp"
#include "history.hpp"
#include "log.hpp"
#include "transform.hpp"
#include "video.hpp"

namespace cudaipc::python {
namespace {

using namespace nb::literals;

using Subscriber = Endpoint<cudaipc_subscriber>;
using Store = Endpoint<cudaipc_store>;
using BatchReader = Endpoint<cudaipc_batch_reader>;

// A publisher's Endpoint, with the reason that its consumers are given when it goes.
struct Publisher : Endpoint<cudaipc_publisher> {
  // What consumers are told when the handle goes; empty for the end of the stream.
  std::shared_ptr<std::string> failure;
};

using Time = std::optional<uint64_t>;

// What is published beside the pixels. It never changes, so any thread may read it without the GIL.
struct Details {
  Details(Time clock, Time presented, Time decoded, Time lasts, Time position, uint32_t bits,
          nb::handle meta, std::pair<uint64_t, uint64_t> source_id, Time used_rows)
      : clock_time(clock),
        pts(presented),
        dts(decoded),
        duration(lasts),
        offset(position),
        flags(bits),
        metas(meta),
        source{source_id.first, source_id.second},
        rows(used_rows.value_or(CUDAIPC_NONE)) {}

  Time clock_time, pts, dts, duration, offset;
  uint32_t flags;
  OutgoingMetas metas;
  cudaipc_frame_id source;
  uint64_t rows;

  // Calls `call` with the C API's form of these.
  template <typename Call>
  void as_options(const Call& call) const {
    cudaipc_publish_options options = CUDAIPC_PUBLISH_OPTIONS_INIT;
    options.clock_time = clock_time.value_or(CUDAIPC_NONE);
    options.pts = pts.value_or(CUDAIPC_NONE);
    options.dts = dts.value_or(CUDAIPC_NONE);
    options.duration = duration.value_or(CUDAIPC_NONE);
    options.offset = offset.value_or(CUDAIPC_NONE);
    options.flags = flags;
    options.meta_values = metas.values().data();
    options.meta_value_count = metas.values().size();
    options.source = source;
    options.rows = rows;
    call(options);
  }
};

template <typename Class, typename Bound>
void bind_closing(Bound& bound) {
  bound.def_prop_ro("closed", [](const Class& self) { return self.closed(); });
  bound.def("close", [](Class& self) { self.close(); });
}

Subscriber open_subscriber(const nb::bytes& address, int delivery, int reconnect,
                           uint32_t buffer_size, uint32_t max_held, double max_rate,
                           int64_t connection_timeout_ms, bool busy_poll, int device,
                           int64_t stall_timeout_ms) {
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  options.delivery = static_cast<cudaipc_delivery>(delivery);
  options.reconnect = static_cast<cudaipc_reconnect>(reconnect);
  options.buffer_size = buffer_size;
  options.max_held = max_held;
  options.max_rate = max_rate;
  options.connection_timeout_ms = connection_timeout_ms;
  options.stall_timeout_ms = stall_timeout_ms;
  options.busy_poll = busy_poll ? 1 : 0;
  options.cuda_device_id = device;
  cudaipc_subscriber* handle = nullptr;
  check(cudaipc_subscriber_open(address.c_str(), &options, &handle));
  return {{handle, cudaipc_subscriber_close},
          "The Subscriber is closed",
          cudaipc_subscriber_take_warning};
}

std::optional<Frame> next_frame(const Subscriber& self, Timeout timeout) {
  auto owner = std::make_shared<FrameOwner>();
  const bool came = self.try_wait(timeout, [&](cudaipc_subscriber* handle, int64_t timeout_ms) {
    return cudaipc_subscriber_get(handle, timeout_ms, &owner->handle);
  });
  return came ? std::optional<Frame>(std::move(owner)) : std::nullopt;
}

void bind_subscriber(nb::module_& module) {
  module.def("open_subscriber", open_subscriber);
  nb::class_<Subscriber> bound(module, "Subscriber");
  bind_closing<Subscriber>(bound);
  bound.def("get", next_frame, "timeout"_a.none());
  bound.def("fileno", [](const Subscriber& self) {
    int fd = -1;
    check(cudaipc_subscriber_get_fd(self.handle().get(), &fd));
    return fd;
  });
  bound.def("stats", [](const Subscriber& self) {
    cudaipc_subscriber_stats now{};
    now.struct_size = sizeof now;
    check(cudaipc_subscriber_get_stats(self.handle().get(), &now));
    return as_tuple(now);
  });
}

Publisher open_publisher(const nb::bytes& address, const std::string& format, uint32_t width,
                         uint32_t height, std::pair<uint32_t, uint32_t> framerate,
                         const std::optional<std::string>& colorimetry, int ipc_mode,
                         uint32_t wait_for_clients, uint32_t max_clients, uint32_t perms,
                         int64_t max_stall_ms, int64_t history, uint64_t memory_budget,
                         uint64_t expected_frames, int device, const std::string& content_id,
                         const std::optional<std::string>& dtype,
                         const std::vector<int64_t>& shape) {
  cudaipc_publisher_options options = CUDAIPC_PUBLISHER_OPTIONS_INIT;
  options.format = format.c_str();
  options.width = width;
  options.height = height;
  std::tie(options.framerate_numerator, options.framerate_denominator) = framerate;
  options.colorimetry = colorimetry ? colorimetry->c_str() : nullptr;
  options.ipc_mode = static_cast<cudaipc_ipc_mode>(ipc_mode);
  options.wait_for_clients = wait_for_clients;
  options.max_clients = max_clients;
  options.perms = perms;
  options.max_stall_ms = max_stall_ms;
  options.history = history;
  options.memory_budget = memory_budget;
  options.expected_frames = expected_frames;
  options.content_id = content_id.c_str();
  options.dtype = dtype ? dtype->c_str() : nullptr;
  options.shape = shape.data();
  options.dimensions = shape.size();
  options.cuda_device_id = device;
  const char* path = address.c_str();
  cudaipc_publisher* handle = nullptr;
  check(without_gil([&] { return cudaipc_publisher_open(path, &options, &handle); }));

  // Without close(), nothing tells a program that is done from one that has crashed.
  auto failure = std::make_shared<std::string>("its Publisher was dropped without close()");
  const auto close = [failure](cudaipc_publisher* open) {
    cudaipc_publisher_close(open, failure->empty() ? nullptr : failure->c_str());
  };
  Publisher publisher{{{handle, close}, "The Publisher is closed", cudaipc_publisher_take_warning},
                      failure};
  publisher.log_warnings();
  return publisher;
}

void publish_in_place(const Publisher& self, Frame& frame, const Details& details,
                      Timeout timeout) {
  const std::shared_ptr<FrameOwner> owner = frame.owner();
  details.as_options([&](const cudaipc_publish_options& options) {
    std::vector<cudaipc_stream> unnamed = frame.writers();
    self.wait(timeout, [&](cudaipc_publisher* handle, int64_t timeout_ms) {
      return owner->after(std::exchange(unnamed, {}), [&] {
        return cudaipc_publisher_publish(handle, owner->handle, &options, CUDAIPC_NO_STREAM,
                                         timeout_ms);
      });
    });
  });
  frame.info = *cudaipc_frame_get_basic_info(owner->handle);
}

void publish_copy(const Publisher& self, const nb::list& capsules, intptr_t stream,
                  const Details& details, Timeout timeout) {
  const cudaipc_frame_info& format = *cudaipc_publisher_get_info(self.handle().get());
  if (capsules.size() != format.plane_count) {
    const std::string text = std::string(format.format) + " takes one tensor for each of its " +
                             std::to_string(format.plane_count) + " planes, but " +
                             std::to_string(capsules.size()) + " were given";
    raise(CUDAIPC_ERROR_INVALID_ARGUMENT, text.c_str());
  }
  std::array<cudaipc_pixels, CUDAIPC_MAX_PLANES> planes{};
  const size_t count = format.plane_count;
  for (size_t i = 0; i < count; ++i) planes.at(i) = pixels_in(capsules[i], format, i);
  details.as_options([&](const cudaipc_publish_options& options) {
    self.wait(timeout, [&](cudaipc_publisher* handle, int64_t timeout_ms) {
      return cudaipc_publisher_publish_copy(handle, planes.data(), count, &options,
                                            stream_from(stream), timeout_ms);
    });
  });
}

void publish_tensor(const Publisher& self, nb::handle capsule, intptr_t stream,
                    const Details& details, Timeout timeout) {
  const cudaipc_tensor tensor = tensor_of(capsule);
  details.as_options([&](const cudaipc_publish_options& options) {
    self.wait(timeout, [&](cudaipc_publisher* handle, int64_t timeout_ms) {
      return cudaipc_publisher_publish_tensor(handle, &tensor, &options, stream_from(stream),
                                              timeout_ms);
    });
  });
}

void bind_publisher(nb::module_& module) {
  nb::class_<Details>(module, "Details")
      .def(nb::init<Time, Time, Time, Time, Time, uint32_t, nb::handle,
                    std::pair<uint64_t, uint64_t>, Time>(),
           "clock_time"_a.none(), "pts"_a.none(), "dts"_a.none(), "duration"_a.none(),
           "offset"_a.none(), "flags"_a, "meta"_a, "source"_a, "rows"_a.none());
  module.def("open_publisher", open_publisher, "address"_a, "format"_a, "width"_a, "height"_a,
             "framerate"_a, "colorimetry"_a.none(), "ipc_mode"_a, "wait_for_clients"_a,
             "max_clients"_a, "perms"_a, "max_stall_ms"_a, "history"_a, "memory_budget"_a,
             "expected_frames"_a, "device"_a, "content_id"_a, "dtype"_a.none(), "shape"_a);
  nb::class_<Publisher> bound(module, "Publisher");
  bound.def_prop_ro("closed", [](const Publisher& self) { return self.closed(); });
  bound.def("close", [](Publisher& self, const nb::bytes& failure) {
    if (self.closed()) return;
    *self.failure = failure.c_str();
    self.close();
  });
  bound.def(
      "acquire",
      [](const Publisher& self, Timeout timeout) {
        auto owner = std::make_shared<FrameOwner>();
        self.wait(timeout, [&](cudaipc_publisher* handle, int64_t timeout_ms) {
          return cudaipc_publisher_acquire(handle, timeout_ms, &owner->handle);
        });
        return Frame(std::move(owner));
      },
      "timeout"_a.none());
  bound.def("publish", publish_in_place, "frame"_a, "details"_a, "timeout"_a.none());
  bound.def("publish_copy", publish_copy, "capsules"_a, "stream"_a, "details"_a,
            "timeout"_a.none());
  bound.def("publish_tensor", publish_tensor, "capsule"_a, "stream"_a, "details"_a,
            "timeout"_a.none());
  bound.def(
      "finish",
      [](const Publisher& self, Timeout timeout) { self.wait(timeout, cudaipc_publisher_finish); },
      "timeout"_a.none());
  bound.def("stats", [](const Publisher& self) {
    cudaipc_publisher_stats now{};
    now.struct_size = sizeof now;
    check(cudaipc_publisher_get_stats(self.handle().get(), &now));
    return nb::make_tuple(static_cast<int>(now.ipc_mode), now.num_clients, now.published, now.sent,
                          now.dropped, now.copied, now.evicted, now.history, now.regions, now.bytes,
                          seconds_or_none(now.frame_age));
  });
}

cudaipc_store_options store_options(int64_t connection_timeout_ms, int device) {
  cudaipc_store_options options = CUDAIPC_STORE_OPTIONS_INIT;
  options.connection_timeout_ms = connection_timeout_ms;
  options.cuda_device_id = device;
  return options;
}

nb::tuple describe_store(const Store& self) {
  cudaipc_store_info info{};
  info.struct_size = sizeof info;
  self.wait(std::nullopt, [&](cudaipc_store* handle, int64_t timeout_ms) {
    return cudaipc_store_get_info(handle, timeout_ms, &info);
  });
  return nb::make_tuple(info.width, info.height,
                        static_cast<double>(info.framerate_numerator) / info.framerate_denominator);
}

Batch batch_of_store(const Store& self, const std::vector<uint64_t>& indices) {
  cudaipc_batch_request* started = nullptr;
  check(cudaipc_store_request_batch(self.handle().get(), indices.data(), indices.size(), &started));
  return wait_for_batch(self, started);
}

void bind_store(nb::module_& module) {
  module.def("open_store",
             [](const nb::bytes& address, uint32_t max_held, int64_t connection_timeout_ms,
                int device, const std::string& identity) {
               cudaipc_store_options options = store_options(connection_timeout_ms, device);
               options.expected_identity = identity.c_str();
               options.max_held = max_held;
               cudaipc_store* handle = nullptr;
               check(cudaipc_store_open(address.c_str(), &options, &handle));
               return Store({handle, cudaipc_store_close}, "The FrameStore is closed", nullptr);
             });
  nb::class_<Store> bound(module, "Store");
  bind_closing<Store>(bound);
  bound.def("describe", describe_store);
  bound.def("batch", batch_of_store);
  bind_history(module, bound);
  bound.def("identity", [](const Store& self) {
    const std::shared_ptr<cudaipc_store> held = self.handle();
    const char* identity = nullptr;
    check(cudaipc_store_get_identity(held.get(), &identity));
    return std::string(identity);
  });
  bound.def(
      "length",
      [](const Store& self, Timeout timeout) {
        uint64_t length = 0;
        self.wait(timeout, [&](cudaipc_store* handle, int64_t timeout_ms) {
          return cudaipc_store_get_length(handle, timeout_ms, &length);
        });
        return length;
      },
      "timeout"_a.none());
  bound.def(
      "get",
      [](const Store& self, uint64_t index, Timeout timeout) {
        auto owner = std::make_shared<FrameOwner>();
        self.wait(timeout, [&](cudaipc_store* handle, int64_t timeout_ms) {
          return cudaipc_store_get(handle, index, timeout_ms, &owner->handle);
        });
        return Frame(std::move(owner));
      },
      "index"_a, "timeout"_a.none());
}

void bind_batch_reader(nb::module_& module) {
  module.def(
      "open_batch_reader",
      [](const std::vector<nb::bytes>& addresses, int64_t connection_timeout_ms, int device,
         const std::optional<Transform>& transform) {
        std::vector<const char*> paths;
        paths.reserve(addresses.size());
        for (const nb::bytes& address : addresses) paths.push_back(address.c_str());
        const cudaipc_store_options options = store_options(connection_timeout_ms, device);
        cudaipc_batch_reader* handle = nullptr;
        check(cudaipc_batch_reader_open_with(paths.data(), paths.size(), &options,
                                             transform ? transform->handle().get() : nullptr,
                                             &handle));
        return BatchReader({handle, cudaipc_batch_reader_close}, "The BatchReader is closed",
                           cudaipc_batch_reader_take_warning);
      },
      "addresses"_a, "connection_timeout_ms"_a, "device"_a, "transform"_a.none());
  nb::class_<BatchReader> bound(module, "BatchReader");
  bind_closing<BatchReader>(bound);
  // The caller has checked that there are `frames` indices for each stream.
  bound.def("submit",
            [](const BatchReader& self, const std::vector<uint64_t>& indices, size_t frames) {
              check(without_gil([&, held = self.handle()] {
                return cudaipc_batch_reader_submit(held.get(), indices.data(), frames);
              }));
            });
  bound.def(
      "get",
      [](const BatchReader& self, Timeout timeout) {
        auto owner = std::make_shared<BatchOwner>();
        self.wait(timeout, [&](cudaipc_batch_reader* handle, int64_t timeout_ms) {
          return cudaipc_batch_reader_get(handle, timeout_ms, &owner->handle);
        });
        return Batch(std::move(owner));
      },
      "timeout"_a.none());
}

}  // namespace
}  // namespace cudaipc::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace cudaipc::python;
  nb::set_leak_warnings(false);  // Daemon threads and other libraries' caches keep objects at exit.
  module.attr("version") = cudaipc_version();
  bind_log(module);
  bind_arrays(module);
  bind_subscriber(module);
  bind_publisher(module);
  bind_store(module);
  bind_transform(module);
  bind_video(module);
  bind_server(module);
  bind_live_batcher(module);
  bind_batch_reader(module);
  bind_discovery(module);
}
