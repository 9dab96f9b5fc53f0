#pragma once

#include <memory>
#include <string>
#include <vector>

#include "calls.hpp"

// Frames and batches, which live for as long as Python or any tensor refers to them.
namespace cudaipc::python {

inline cudaipc_stream stream_from(intptr_t number) {
  return reinterpret_cast<cudaipc_stream>(number);
}

// Owns a frame or a batch. DLPack's deleter is given no stream, so this remembers each stream that
// the memory was exported to, and orders the release after them all.
template <typename Handle, auto kUsedOn, auto kRelease>
class Owner {
 public:
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() {
    if (handle == nullptr) return;
    const bool named_all = try_to_name_streams() == CUDAIPC_OK;
    kRelease(handle, named_all ? CUDAIPC_NO_STREAM : CUDAIPC_ALL_STREAMS);
  }

  // `stream` must outlive this object.
  void remember(cudaipc_stream stream) {
    check(kUsedOn(handle, CUDAIPC_NO_STREAM));  // Refuses a forked child.
    if (stream != CUDAIPC_NO_STREAM && std::ranges::find(streams_, stream) == streams_.end()) {
      streams_.push_back(stream);
    }
  }

  // For a last reference that is about to go, the work now on `stream` is all there is. A tensor
  // that lives on may queue more, so then `lasting_stream` is remembered.
  static void let_go(std::shared_ptr<Owner>& reference, intptr_t stream, intptr_t lasting_stream) {
    if (reference && stream_from(stream) != CUDAIPC_NO_STREAM) {
      if (reference.use_count() == 1) {
        check(kUsedOn(reference->handle, stream_from(stream)));
      } else {
        reference->remember(stream_from(lasting_stream));
      }
    }
    reference.reset();
  }

  // Tells the library of the work that is queued on them now.
  void name_streams() { check(try_to_name_streams()); }

  Handle* handle = nullptr;

 private:
  cudaipc_status try_to_name_streams() noexcept {
    for (cudaipc_stream stream : streams_) {
      if (const cudaipc_status status = kUsedOn(handle, stream)) return status;
    }
    return CUDAIPC_OK;
  }

  std::vector<cudaipc_stream> streams_;
};

using FrameOwner = Owner<cudaipc_frame, cudaipc_frame_used_on, cudaipc_frame_release>;
using BatchOwner = Owner<cudaipc_batch, cudaipc_batch_used_on, cudaipc_batch_release>;

// Python's reference to a frame. What describes the frame stays readable after release().
class Frame {
 public:
  explicit Frame(std::shared_ptr<FrameOwner> owner);

  [[nodiscard]] const std::shared_ptr<FrameOwner>& owner() const;
  void release(intptr_t stream, intptr_t lasting_stream);
  [[nodiscard]] Frame copy(bool to_host) const;
  [[nodiscard]] nb::object export_plane(size_t plane, intptr_t stream, bool versioned,
                                        bool copied) const;

  cudaipc_frame_info info;  // Its strings and metas are not to be followed.
  std::string format;
  std::string colorimetry;
  std::string caps;
  struct Meta {
    std::string name;
    std::string payload;
    bool is_text;
  };
  std::vector<Meta> metas;

 private:
  std::shared_ptr<FrameOwner> owner_;
};

class Batch {
 public:
  explicit Batch(std::shared_ptr<BatchOwner> owner);

  [[nodiscard]] const std::shared_ptr<BatchOwner>& owner() const;
  void release(intptr_t stream, intptr_t lasting_stream);
  // Work on `stream` from now on finds the batch filled.
  [[nodiscard]] void* data(intptr_t stream) const;
  [[nodiscard]] nb::object export_array(intptr_t stream, intptr_t lasting_stream,
                                        bool versioned) const;

  cudaipc_batch_info info;
  std::string format;

 private:
  std::shared_ptr<BatchOwner> owner_;
};

void bind_arrays(nb::module_& module);

}  // namespace cudaipc::python
