#pragma once

#include <gst/video/video.h>

#include <atomic>
#include <memory>
#include <optional>

#include "cudaipc/memory/device.hpp"
#include "cudaipc/memory/memory_backing.hpp"

namespace cudaipc::gst {

// Puts received frames into buffers of the kind that downstream has agreed to.
class FrameBuffers {
 public:
  struct Terms {
    GstVideoInfo info{};
    std::shared_ptr<Device> device;  // Null for system memory.
    bool import = false;
  };

  void set_terms(Terms terms, const VideoFormat& format);
  void set_reads_video_meta(bool reads) { reads_video_meta_ = reads; }

  // Whether downstream is so far ahead of its GPU that more copies would only pile up.
  [[nodiscard]] bool is_backed_up() const;
  // Does, while there is time, what the next buffer will probably need.
  void prepare();
  // The frame itself where it can be, and otherwise a copy that is complete and writable.
  Ref<GstBuffer> make(Frame frame);

  [[nodiscard]] uint64_t copies() const { return copies_; }

 private:
  [[nodiscard]] bool can_import(const Frame& frame) const;
  Ref<GstBuffer> wrap(MemoryBacking lease, const Layout& layout);

  Terms terms_;
  bool reads_video_meta_ = false;
  Layout copy_layout_;
  std::shared_ptr<SlotPool> copy_pool_;
  std::optional<Layout> last_layout_;
  GstVideoInfo last_info_{};
  Ref<GstBuffer> prepared_;
  std::atomic<uint64_t> copies_{0};
};

}  // namespace cudaipc::gst
