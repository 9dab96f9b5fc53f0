#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "frame/frame_source.hpp"
#include "session/consumer/gpu_chooser.hpp"
#include "session/consumer/store_identity.hpp"
#include "session/core_handle.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

struct StoreOptions {
  std::string address;
  uint32_t max_held = 8;                 // Does not apply where the producer keeps every frame.
  int64_t connection_timeout_ms = 5000;  // Negative = for ever.
  GpuChooser choose_gpu;                 // Empty = the primary context of the producer's GPU.
  // An earlier Store's identity(). Calls throw Errc::StreamChanged if this is another video.
  StoreIdentity expected;
};

// Keeps frames readable through its Store, even once the history has evicted them. It is a value
// for any thread, and the frames are let go with its last copy.
struct StorePin {
  IndexSpan span;
  std::shared_ptr<void> hold;
};

class StoreCore;

// Reads another process's history by index. A C handle or a batch reader owns it, and any number of
// threads may call it at once. Once the producer has gone, every call throws Errc::ProducerLost,
// but frames that are held stay valid.
class CUDAIPC_EXPORT Store final : public FrameSource {
 public:
  // Never blocks: it connects in the background.
  explicit Store(StoreOptions options);
  ~Store() override;

  FormatRef format() override;
  Range range() override;
  // If so, a release needs a fence only to keep the mapping. False until the producer has answered.
  [[nodiscard]] bool keeps_every_frame() const override;
  // Where frames are lent, at most max_held and a few more arrive before any is released.
  std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices) override;
  void set_listener(std::function<void()> listener) override;

  // Waits for the producer's answer. Null at `deadline`.
  FormatRef wait_for_format(Deadline deadline);

  // Waits for the end of the stream, and gives its number of frames. Nothing at `deadline`.
  std::optional<uint64_t> length(Deadline deadline);

  // Waits for a frame; an empty Frame at `deadline`. Throws that frame's error, if it has one.
  //
  // Where the producer keeps every frame, a frame's place is learnt once, together with its
  // neighbours'. From then on this call and the release talk to nobody and make no system call.
  Frame get(uint64_t index, Deadline deadline);

  // These two ask the producer, and give nothing at `deadline`. Both throw Errc::Refused if it is
  // of version 1.0.0.
  //
  // The kept frames from the one that was current at `clock_time` on, or with 0 all of them.
  std::optional<IndexSpan> locate(uint64_t clock_time, Deadline deadline);
  // Pins as much of `wanted` as has not been evicted, up to twice the history's length. Frames that
  // are yet to come may be among them. A stop of kNone means after the newest.
  std::optional<StorePin> pin(IndexSpan wanted, Deadline deadline);

  // What is known of the video so far. It stays available after a failure.
  [[nodiscard]] StoreIdentity identity() const;

  // Other calls then throw Errc::Closed, waiting ones too.
  void close() noexcept;

 private:
  CoreHandle<StoreCore> core_;
};

// Gives a function that opens a new Store at each call, and has it expect the last one's video.
CUDAIPC_EXPORT std::function<std::shared_ptr<FrameSource>()> store_opener(StoreOptions options);

}  // namespace cudaipc
