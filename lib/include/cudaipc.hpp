// Owners and exceptions for the C API, for C++17 and later. cudaipc.h documents each call.
#pragma once

#include <array>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cudaipc.h"

namespace cudaipc {
// Keeps these symbols apart from those of the library's own classes.
inline namespace v1 {

using Timeout = std::chrono::milliseconds;
inline constexpr Timeout kNoTimeout{-1};

// Any status but CUDAIPC_OK, a time-out included.
class Error : public std::runtime_error {
 public:
  explicit Error(cudaipc_status status)
      : std::runtime_error(cudaipc_last_error()), status_(status) {}
  [[nodiscard]] cudaipc_status status() const noexcept { return status_; }

 private:
  cudaipc_status status_;
};

namespace detail {

inline void check(cudaipc_status status) {
  if (status != CUDAIPC_OK) throw Error(status);
}

// Calls a function whose last parameter receives its result.
template <typename Result, typename Function, typename... Arguments>
Result call(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <typename Stats, typename Function, typename Handle>
Stats stats(Function function, Handle* handle) {
  Stats result{};
  result.struct_size = sizeof result;
  check(function(handle, &result));
  return result;
}

struct Closer {
  void operator()(cudaipc_frame* frame) const { cudaipc_frame_release(frame, CUDAIPC_NO_STREAM); }
  void operator()(cudaipc_batch* batch) const { cudaipc_batch_release(batch, CUDAIPC_NO_STREAM); }
  void operator()(cudaipc_subscriber* subscriber) const { cudaipc_subscriber_close(subscriber); }
  void operator()(cudaipc_store* store) const { cudaipc_store_close(store); }
  void operator()(cudaipc_transform* transform) const { cudaipc_transform_close(transform); }
  void operator()(cudaipc_live_batcher* batcher) const { cudaipc_live_batcher_close(batcher); }
  void operator()(cudaipc_batch_reader* reader) const { cudaipc_batch_reader_close(reader); }
  void operator()(cudaipc_metas* metas) const { cudaipc_metas_release(metas); }
  void operator()(cudaipc_publisher* publisher) const {
    const bool unwinding = std::uncaught_exceptions() > exceptions_at_start;
    cudaipc_publisher_close(publisher, unwinding ? "it threw an exception" : nullptr);
  }

  int exceptions_at_start = std::uncaught_exceptions();
};

template <typename Handle>
class Owner {
 public:
  explicit Owner(Handle* handle) noexcept : handle_(handle) {}
  [[nodiscard]] Handle* handle() const noexcept { return handle_.get(); }

 protected:
  std::unique_ptr<Handle, Closer> handle_;
};

}  // namespace detail

inline void wait_unused(cudaipc_context context, Timeout timeout) {
  detail::check(cudaipc_context_wait_unused(context, timeout.count()));
}

// One frame's metas, which may outlive it.
class Metas : public detail::Owner<cudaipc_metas> {
 public:
  using Owner::Owner;

  // The values last as long as this object.
  [[nodiscard]] std::vector<cudaipc_value> values() & {
    const cudaipc_value* first = nullptr;
    size_t count = 0;
    detail::check(cudaipc_metas_get_values(handle(), &first, &count));
    return {first, first + count};
  }
};

// The destructor knows of no GPU work: after queueing any, call used_on() or release().
class Frame : public detail::Owner<cudaipc_frame> {
 public:
  using Owner::Owner;

  [[nodiscard]] const cudaipc_frame_info& info() const { return *cudaipc_frame_get_info(handle()); }
  [[nodiscard]] const cudaipc_frame_info& basic_info() const {
    return *cudaipc_frame_get_basic_info(handle());
  }
  [[nodiscard]] Metas metas() const {
    return Metas(detail::call<cudaipc_metas*>(cudaipc_frame_get_metas, handle()));
  }
  [[nodiscard]] Frame copy() {
    return Frame(detail::call<cudaipc_frame*>(cudaipc_frame_copy, handle()));
  }
  [[nodiscard]] Frame download() {
    return Frame(detail::call<cudaipc_frame*>(cudaipc_frame_download, handle()));
  }
  [[nodiscard]] Frame convert(const std::string& format) {
    return Frame(detail::call<cudaipc_frame*>(cudaipc_frame_convert, handle(), format.c_str()));
  }
  void used_on(cudaipc_stream stream) { detail::check(cudaipc_frame_used_on(handle(), stream)); }
  void release(cudaipc_stream stream) noexcept { cudaipc_frame_release(handle_.release(), stream); }
};

class Subscriber : public detail::Owner<cudaipc_subscriber> {
 public:
  explicit Subscriber(const std::string& address,
                      const cudaipc_subscriber_options& options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT)
      : Owner(detail::call<cudaipc_subscriber*>(cudaipc_subscriber_open, address.c_str(),
                                                &options)) {}

  // Nothing at the end of the stream.
  std::optional<Frame> get(Timeout timeout = kNoTimeout) {
    cudaipc_frame* frame = nullptr;
    const cudaipc_status status = cudaipc_subscriber_get(handle(), timeout.count(), &frame);
    if (status == CUDAIPC_END_OF_STREAM) return std::nullopt;
    detail::check(status);
    return Frame(frame);
  }
  [[nodiscard]] int fd() { return detail::call<int>(cudaipc_subscriber_get_fd, handle()); }
  [[nodiscard]] cudaipc_subscriber_stats stats() const {
    return detail::stats<cudaipc_subscriber_stats>(cudaipc_subscriber_get_stats, handle());
  }
};

// If an exception destroys it, consumers see a failure instead of the end of the stream.
class Publisher : public detail::Owner<cudaipc_publisher> {
 public:
  Publisher(const std::string& address, const cudaipc_publisher_options& options)
      : Owner(detail::call<cudaipc_publisher*>(cudaipc_publisher_open, address.c_str(), &options)) {
  }

  [[nodiscard]] const cudaipc_frame_info& info() const {
    return *cudaipc_publisher_get_info(handle());
  }
  [[nodiscard]] Frame acquire(Timeout timeout = kNoTimeout) {
    return Frame(
        detail::call<cudaipc_frame*>(cudaipc_publisher_acquire, handle(), timeout.count()));
  }
  void publish(Frame& frame, cudaipc_stream stream,
               const cudaipc_publish_options& options = CUDAIPC_PUBLISH_OPTIONS_INIT,
               Timeout timeout = kNoTimeout) {
    detail::check(
        cudaipc_publisher_publish(handle(), frame.handle(), &options, stream, timeout.count()));
  }
  void publish_copy(const std::vector<cudaipc_pixels>& planes, cudaipc_stream stream,
                    const cudaipc_publish_options& options = CUDAIPC_PUBLISH_OPTIONS_INIT,
                    Timeout timeout = kNoTimeout) {
    detail::check(cudaipc_publisher_publish_copy(handle(), planes.data(), planes.size(), &options,
                                                 stream, timeout.count()));
  }
  void publish_tensor(const cudaipc_tensor& tensor, cudaipc_stream stream,
                      const cudaipc_publish_options& options = CUDAIPC_PUBLISH_OPTIONS_INIT,
                      Timeout timeout = kNoTimeout) {
    detail::check(
        cudaipc_publisher_publish_tensor(handle(), &tensor, &options, stream, timeout.count()));
  }
  void finish(Timeout timeout = kNoTimeout) {
    detail::check(cudaipc_publisher_finish(handle(), timeout.count()));
  }
  void fail(const std::string& why) noexcept {
    cudaipc_publisher_close(handle_.release(), why.c_str());
  }
  [[nodiscard]] cudaipc_publisher_stats stats() const {
    return detail::stats<cudaipc_publisher_stats>(cudaipc_publisher_get_stats, handle());
  }
};

class Store : public detail::Owner<cudaipc_store> {
 public:
  explicit Store(const std::string& address,
                 const cudaipc_store_options& options = CUDAIPC_STORE_OPTIONS_INIT)
      : Owner(detail::call<cudaipc_store*>(cudaipc_store_open, address.c_str(), &options)) {}

  [[nodiscard]] uint64_t length(Timeout timeout = kNoTimeout) {
    return detail::call<uint64_t>(cudaipc_store_get_length, handle(), timeout.count());
  }
  [[nodiscard]] Frame get(uint64_t index, Timeout timeout = kNoTimeout) {
    return Frame(detail::call<cudaipc_frame*>(cudaipc_store_get, handle(), index, timeout.count()));
  }
  [[nodiscard]] std::string identity() {
    return detail::call<const char*>(cudaipc_store_get_identity, handle());
  }
};

// The destructor knows of no GPU work: after queueing any, call used_on() or release().
class Batch : public detail::Owner<cudaipc_batch> {
 public:
  using Owner::Owner;

  [[nodiscard]] const cudaipc_batch_info& info() const { return *cudaipc_batch_get_info(handle()); }
  [[nodiscard]] void* data(cudaipc_stream stream) {
    return detail::call<void*>(cudaipc_batch_get_data, handle(), stream);
  }
  [[nodiscard]] std::array<float, 4> to_source(size_t row, std::array<float, 4> box) const {
    detail::check(cudaipc_batch_to_source(handle(), row, box.data(), 1));
    return box;
  }
  // Of a live batch; nothing for a row that has none.
  [[nodiscard]] std::optional<Frame> take_frame(size_t row) {
    auto* frame = detail::call<cudaipc_frame*>(cudaipc_batch_take_frame, handle(), row, nullptr);
    return frame != nullptr ? std::optional<Frame>(frame) : std::nullopt;
  }
  void used_on(cudaipc_stream stream) { detail::check(cudaipc_batch_used_on(handle(), stream)); }
  void release(cudaipc_stream stream) noexcept { cudaipc_batch_release(handle_.release(), stream); }
};

class Transform : public detail::Owner<cudaipc_transform> {
 public:
  explicit Transform(const cudaipc_transform_options& options)
      : Owner(detail::call<cudaipc_transform*>(cudaipc_transform_open, &options)) {}

  // The frames are given by their handle().
  [[nodiscard]] Batch run(const std::vector<cudaipc_frame*>& frames, cudaipc_stream stream) {
    return Batch(detail::call<cudaipc_batch*>(cudaipc_transform_run, handle(), frames.data(),
                                              frames.size(), nullptr, size_t{0}, stream));
  }
  [[nodiscard]] Batch run(const std::vector<cudaipc_frame*>& frames,
                          const std::vector<cudaipc_view>& views, cudaipc_stream stream) {
    const cudaipc_view none{};  // NULL would mean every frame.
    return Batch(detail::call<cudaipc_batch*>(cudaipc_transform_run, handle(), frames.data(),
                                              frames.size(), views.empty() ? &none : views.data(),
                                              views.size(), stream));
  }
};

class BatchReader : public detail::Owner<cudaipc_batch_reader> {
 public:
  explicit BatchReader(const std::vector<const char*>& addresses,
                       const cudaipc_store_options& options = CUDAIPC_STORE_OPTIONS_INIT)
      : Owner(detail::call<cudaipc_batch_reader*>(cudaipc_batch_reader_open, addresses.data(),
                                                  addresses.size(), &options)),
        streams_(addresses.size()) {}
  BatchReader(const std::vector<const char*>& addresses, const Transform& transform,
              const cudaipc_store_options& options = CUDAIPC_STORE_OPTIONS_INIT)
      : Owner(detail::call<cudaipc_batch_reader*>(cudaipc_batch_reader_open_with, addresses.data(),
                                                  addresses.size(), &options, transform.handle())),
        streams_(addresses.size()) {}

  // The first stream's indices, then as many of the second's, and so on.
  void submit(const std::vector<uint64_t>& indices) {
    if (indices.size() % streams_ != 0) {
      throw std::invalid_argument("A batch needs the same number of indices for each stream");
    }
    detail::check(cudaipc_batch_reader_submit(handle(), indices.data(), indices.size() / streams_));
  }
  [[nodiscard]] Batch get(Timeout timeout = kNoTimeout) {
    return Batch(detail::call<cudaipc_batch*>(cudaipc_batch_reader_get, handle(), timeout.count()));
  }

 private:
  size_t streams_;
};

class LiveBatcher : public detail::Owner<cudaipc_live_batcher> {
 public:
  LiveBatcher(const std::vector<const char*>& addresses, const Transform& transform,
              const cudaipc_live_batcher_options& options = CUDAIPC_LIVE_BATCHER_OPTIONS_INIT)
      : Owner(detail::call<cudaipc_live_batcher*>(cudaipc_live_batcher_open, addresses.data(),
                                                  addresses.size(), &options, transform.handle())) {
  }

  void add(const std::string& address) {
    detail::check(cudaipc_live_batcher_add(handle(), address.c_str()));
  }
  void remove(const std::string& address) {
    detail::check(cudaipc_live_batcher_remove(handle(), address.c_str()));
  }
  // Nothing once every stream has ended.
  std::optional<Batch> get(Timeout timeout = kNoTimeout) {
    cudaipc_batch* batch = nullptr;
    const cudaipc_status status = cudaipc_live_batcher_get(handle(), timeout.count(), &batch);
    if (status == CUDAIPC_END_OF_STREAM) return std::nullopt;
    detail::check(status);
    return Batch(batch);
  }
};

}  // namespace v1
}  // namespace cudaipc
