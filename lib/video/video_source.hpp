#pragma once

#include <functional>
#include <memory>

#include "base/export.hpp"
#include "frame/frame_source.hpp"
#include "memory/slot_pool.hpp"
#include "video/decoding.hpp"
#include "video/video_options.hpp"

namespace cudaipc {

// The frames of a file, each decoded when it is asked for, into a slot of its own. Every frame has
// published() set. FrameSource says who may call it, but several threads may also make and use
// requests at once, each its own.
class CUDAIPC_EXPORT VideoSource final : public FrameSource {
 public:
  // Gives room for `size` bytes on the pool's device, or throws. Decoder threads call it, several
  // at once and perhaps just after the source has gone. While it waits, that decoder stands still.
  using Allocate = std::function<std::shared_ptr<Slot>(uint64_t size)>;

  // With `allocate`, frames have the layout of shared memory. Without it, they lie in private
  // memory with no padding.
  VideoSource(TrackRef track, std::shared_ptr<DecoderPool> pool, const VideoOptions& options,
              Allocate allocate = {});
  ~VideoSource() override;

  [[nodiscard]] const TrackRef& track() const;
  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const;
  // Frames that are still held are freed when they are released.
  void free_idle_memory();

  // That of frame 0.
  FormatRef format() override;
  Range range() override;
  [[nodiscard]] bool keeps_every_frame() const override { return false; }
  std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices) override;
  void set_listener(std::function<void()> listener) override;

  // The same, but `listener` is called in place of the source's, perhaps just after the request has
  // gone.
  std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices,
                                        std::function<void()> listener);

 private:
  struct Shared;
  class Results;
  class Request;

  std::shared_ptr<Shared> shared_;
};

}  // namespace cudaipc
