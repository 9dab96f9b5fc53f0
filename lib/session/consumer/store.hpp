#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "frame/frame.hpp"
#include "session/consumer/gpu_chooser.hpp"
#include "session/core_handle.hpp"

namespace cudaipc {

struct StoreOptions {
  std::string address;
  uint32_t max_held = 8;                 // Does not apply where the producer keeps every frame.
  int64_t connection_timeout_ms = 5000;  // Negative = for ever.
  GpuChooser choose_gpu;                 // Empty = the primary context of the producer's GPU.
};

class StoreCore;

// Reads a producer's history by index. Thread-safe. Once the producer has gone, every call
// throws Errc::ProducerLost; frames that are held stay valid.
class CUDAIPC_EXPORT Store {
 public:
  // Never blocks: it connects in the background.
  explicit Store(StoreOptions options);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  // Waits for the end of the stream, and gives its number of frames. Nothing at `deadline`.
  std::optional<uint64_t> length(Deadline deadline);

  // Waits for a frame; an empty Frame at `deadline`. Throws Errc::NoSuchFrame for one that has
  // been evicted or lies past the end.
  //
  // Where the producer keeps every frame, a frame's place is learnt once, together with its
  // neighbours'. From then on this call and the release talk to nobody and make no system call.
  Frame get(uint64_t index, Deadline deadline);

  // Whether the producer keeps every frame (history=-1), so that memory is never rewritten and a
  // release needs a fence only to keep the mapping. False until get() or length() has succeeded.
  [[nodiscard]] bool keeps_every_frame() const;

  // Whether get() would throw because the producer has gone or was never found.
  [[nodiscard]] bool has_failed() const;

  // Other calls then throw Errc::Closed, waiting ones too.
  void close() noexcept;

 private:
  CoreHandle<StoreCore> core_;
};

}  // namespace cudaipc
