#pragma once

#include <gst/video/video.h>

#include <atomic>
#include <memory>
#include <optional>

#include "cudaipc/memory/device.hpp"
#include "cudaipc/memory/memory_backing.hpp"

namespace cudaipc::gst {

// Puts received frames into buffers of the kind that downstream has agreed to. A SourceStream owns
// it. Only the streaming thread calls it, except for copies().
class FrameBuffers {
 public:
  // The result of negotiation.
  struct Output {
    GstVideoInfo info{};
    std::shared_ptr<Device> device;  // Null for system memory.
    bool import = false;
  };

  void set_output(Output output, const StreamFormat& format);
  void set_reads_video_meta(bool reads) { reads_video_meta_ = reads; }

  // Whether downstream is so far ahead of its GPU that more copies would only pile up.
  [[nodiscard]] bool has_release_backlog() const;
  // Allocates the next buffer before its frame comes, which keeps that work out of the latency.
  void prepare();
  // The frame itself where it can be, and otherwise a copy that is complete and writable. It has a
  // FrameIdMeta.
  Ref<GstBuffer> make(Frame frame);

  [[nodiscard]] uint64_t copies() const { return copies_; }

 private:
  // Null if the frame can be imported.
  [[nodiscard]] const char* why_copy(const Frame& frame) const;
  Ref<GstBuffer> import_or_copy(Frame frame);
  Ref<GstBuffer> wrap(MemoryBacking backing, const Layout& layout);

  Output output_;
  bool is_video_ = true;
  bool is_raw_video_ = true;
  bool reads_video_meta_ = false;
  Layout copy_layout_;
  std::shared_ptr<SlotPool> copy_pool_;
  std::optional<Layout> last_layout_;
  GstVideoInfo last_info_{};
  Ref<GstBuffer> prepared_;
  std::atomic<uint64_t> copies_{0};
};

}  // namespace cudaipc::gst
