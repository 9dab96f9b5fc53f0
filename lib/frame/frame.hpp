#pragma once

#include <memory>

#include "base/export.hpp"
#include "base/process.hpp"
#include "cuda/fence.hpp"
#include "frame/published_frame.hpp"
#include "memory/picture.hpp"
#include "memory/region.hpp"

namespace cudaipc {

// Whoever gave out a Frame, and must learn when it has been read. Frames share its ownership, and
// call it from whichever thread releases them.
class FrameLender {
 public:
  struct Loan {
    std::shared_ptr<const void> memory;  // Keeps the pixels mapped.
    uint64_t id = 0;                     // 0 if there is nothing to tell the producer.
    bool counted_as_held = false;
  };

  FrameLender() = default;
  FrameLender(const FrameLender&) = delete;
  FrameLender& operator=(const FrameLender&) = delete;
  virtual ~FrameLender() = default;

  // Ends the loan once `last_read` has passed. It must not block.
  virtual void release(Loan loan, Fence last_read) noexcept = 0;
};

// A frame to be read. Its pixels are complete, and stay as they are until it is released. It keeps
// its memory and its lender alive by itself. Any one thread at a time may use and release it.
class CUDAIPC_EXPORT Frame {
 public:
  struct Contents {
    FrameInfo info;
    FormatRef format;
    Picture picture;
    Region* region = nullptr;
    uint64_t offset = 0;
    bool after_gap = false;
    bool must_copy = false;
  };

  Frame() = default;
  Frame(Contents contents, std::shared_ptr<FrameLender> lender, FrameLender::Loan loan) noexcept
      : contents_(std::move(contents)), lender_(std::move(lender)), loan_(std::move(loan)) {}
  // A frame of this process's own, whose slot is kept until the release's fence has passed.
  explicit Frame(FrameRef published);
  Frame(Frame&&) noexcept = default;
  Frame& operator=(Frame&& other) noexcept;
  ~Frame() { release(); }

  explicit operator bool() const noexcept { return lender_ != nullptr; }

  [[nodiscard]] const FrameInfo& info() const { return contents_.info; }
  // The same object for as long as the caps stay the same.
  [[nodiscard]] const FormatRef& format() const { return contents_.format; }
  [[nodiscard]] const Picture& picture() const { return contents_.picture; }
  // region().gpu() is null for host memory.
  [[nodiscard]] Region& region() const { return *contents_.region; }
  [[nodiscard]] uint64_t offset_in_region() const { return contents_.offset; }
  // Null unless the frame is this process's own.
  [[nodiscard]] const FrameRef& published() const { return published_; }

  // True for a producer's first frame for this consumer, and if frames are missing before it.
  [[nodiscard]] bool after_gap() const { return contents_.after_gap; }
  // True if max_held frames are held already, or the mapping is copy_only(). Copy such a frame and
  // release it: keeping a few of them stops the stream.
  [[nodiscard]] bool must_copy() const { return contents_.must_copy; }

  // Gives the frame back once `last_read` has passed. Never blocks. In a forked child it does
  // nothing. info() and format() stay valid.
  void release(Fence last_read = {}) noexcept;

 private:
  Contents contents_;
  std::shared_ptr<FrameLender> lender_;
  FrameLender::Loan loan_;
  FrameRef published_;
  ProcessStamp stamp_;
};

}  // namespace cudaipc
