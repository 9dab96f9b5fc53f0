#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "calls.hpp"
#include "metas.hpp"

// Frames and batches, which live for as long as Python or any tensor refers to them.
namespace cudaipc::python {

inline cudaipc_stream stream_from(intptr_t number) {
  return reinterpret_cast<cudaipc_stream>(number);
}

// Owns a frame or a batch. DLPack's deleter is given no stream, so this remembers each stream that
// the memory was exported to, and orders the release after them all. Python's object and each
// exported tensor own it together. Any thread may drop it, with or without the GIL.
template <typename Handle, auto kUsedOn, auto kRelease>
class Owner {
 public:
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() {
    if (handle == nullptr) return;
    const bool named_all = name(streams_) == CUDAIPC_OK;
    kRelease(handle, named_all ? CUDAIPC_NO_STREAM : CUDAIPC_ALL_STREAMS);
  }

  // `stream` must outlive this object.
  void remember(cudaipc_stream stream) {
    check(kUsedOn(handle, CUDAIPC_NO_STREAM));  // Refuses a forked child.
    if (stream != CUDAIPC_NO_STREAM && std::ranges::find(streams_, stream) == streams_.end()) {
      streams_.push_back(stream);
    }
  }

  // Needs the GIL, as remember() does.
  [[nodiscard]] const std::vector<cudaipc_stream>& streams() const { return streams_; }

  // For a last reference that is about to go, the work now on `stream` is all there is.
  void used_last_on(cudaipc_stream stream) { check(kUsedOn(handle, stream)); }

  // Tells the library of the work now queued on `streams`, and makes a call that comes after it.
  // It may wait for another thread's call, so the GIL must be released.
  template <typename Call>
  cudaipc_status after(const std::vector<cudaipc_stream>& streams, const Call& call) {
    std::unique_lock<std::mutex> lock;
    const cudaipc_status status = lock_after(streams, lock);
    return status != CUDAIPC_OK ? status : call();
  }

  // The same for a call that the caller makes while it has `lock`.
  cudaipc_status lock_after(const std::vector<cudaipc_stream>& streams,
                            std::unique_lock<std::mutex>& lock) {
    // A forked child may find the lock taken for good.
    if (const cudaipc_status status = kUsedOn(handle, CUDAIPC_NO_STREAM)) return status;
    lock = std::unique_lock(one_at_a_time_);
    return name(streams);
  }

  Handle* handle = nullptr;

 private:
  cudaipc_status name(const std::vector<cudaipc_stream>& streams) noexcept {
    for (cudaipc_stream stream : streams) {
      if (const cudaipc_status status = kUsedOn(handle, stream)) return status;
    }
    return CUDAIPC_OK;
  }

  std::vector<cudaipc_stream> streams_;
  std::mutex one_at_a_time_;
};

// Python's own share of an Owner, which tensors may outlive. The Python object owns it, and any
// thread that holds the GIL may call it.
template <typename Owned>
class Share {
 public:
  Share(std::shared_ptr<Owned> owner, const char* released_text)
      : held_(std::move(owner)), shared_(held_), released_text_(released_text) {}

  [[nodiscard]] const std::shared_ptr<Owned>& owner() const {
    if (!held_) raise(CUDAIPC_ERROR_CLOSED, released_text_);
    return held_;
  }

  [[nodiscard]] bool is_released() const { return !held_; }

  // A tensor that lives on may queue more work, so then `lasting_stream` is remembered. That holds
  // for a second release too.
  void release(intptr_t stream, intptr_t lasting_stream) {
    if (stream_from(stream) != CUDAIPC_NO_STREAM) {
      if (!held_) held_ = shared_.lock();
      if (!held_) {
        raise(CUDAIPC_ERROR_CLOSED,
              "It is too late to name a stream: the memory has been released, and may be reused. "
              "Name each stream before the last tensor goes.");
      }
      if (held_.use_count() == 1) {
        held_->used_last_on(stream_from(stream));
      } else {
        held_->remember(stream_from(lasting_stream));
      }
    }
    held_.reset();
  }

 private:
  std::shared_ptr<Owned> held_;
  std::weak_ptr<Owned> shared_;
  const char* released_text_;
};

using FrameOwner = Owner<cudaipc_frame, cudaipc_frame_used_on, cudaipc_frame_release>;
using BatchOwner = Owner<cudaipc_batch, cudaipc_batch_used_on, cudaipc_batch_release>;

// Python's reference to a frame. What describes the frame stays readable after release().
// Share says who owns and calls it.
class Frame : public Share<FrameOwner> {
 public:
  explicit Frame(std::shared_ptr<FrameOwner> owned);

  // The streams that may still be writing it.
  [[nodiscard]] std::vector<cudaipc_stream> writers() const;
  [[nodiscard]] Frame copy(bool to_host) const;
  [[nodiscard]] Frame convert(const std::string& to_format) const;
  [[nodiscard]] nb::object export_plane(size_t plane, intptr_t stream, bool versioned,
                                        bool copied) const;

  cudaipc_frame_info info;  // Of its strings and metas, only `dtype` may be followed.
  std::string format;
  std::string colorimetry;
  std::string caps;
  ReceivedMetas metas;
};

// Python's reference to a batch. Share says who owns and calls it.
class Batch : public Share<BatchOwner> {
 public:
  explicit Batch(std::shared_ptr<BatchOwner> owned);

  // Work on `stream` from now on finds the batch filled.
  [[nodiscard]] void* data(intptr_t stream) const;
  [[nodiscard]] nb::object export_array(intptr_t stream, intptr_t lasting_stream,
                                        bool versioned) const;

  // Lets go of the memory as Share does, but keeps what placement() needs.
  void release_pixels(intptr_t stream, intptr_t lasting_stream);
  [[nodiscard]] cudaipc_placement placement(size_t row) const;

  cudaipc_batch_info info;
  std::string format;

 private:
  std::vector<std::optional<cudaipc_placement>> kept_placements_;
};

void bind_arrays(nb::module_& module);

}  // namespace cudaipc::python
