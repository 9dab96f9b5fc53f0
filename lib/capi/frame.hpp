#pragma once

#include <memory>
#include <string>

#include "capi/metas.hpp"
#include "cuda/pending_work.hpp"
#include "cudaipc.h"
#include "frame/frame.hpp"
#include "memory/private_memory.hpp"

namespace cudaipc::capi {

inline const char* name_of(const VideoFormat& format) {
  return format.pixels().name.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

// A format, with what is worked out once for all its frames. They share it, and it never changes.
struct Description {
  explicit Description(FormatRef from);

  // Everything but the addresses and what varies from frame to frame.
  [[nodiscard]] cudaipc_frame_info info(const Layout& layout, const Gpu* gpu) const;

  FormatRef format;
  std::string colorimetry;
};

// The memory for what is made from the frames of one source. Sizes differ, so each has its own.
struct CopyMemory {
  PrivateMemory copies;
  PrivateMemory conversions;
};

}  // namespace cudaipc::capi

// The caller's handle of a frame, for one thread at a time. The pixels lie in `loan` or in `slot`.
struct cudaipc_frame {
  [[nodiscard]] const cudaipc::Bytes& meta_records() const {
    return loan ? loan.info().metas : own_meta_bytes;
  }

  cudaipc::ProcessStamp stamp;
  mutable cudaipc_frame_info info{};  // Its metas are filled in when they are first asked for.
  std::shared_ptr<const cudaipc::capi::Description> description;
  cudaipc::Picture picture;
  cudaipc::Frame loan;
  std::shared_ptr<cudaipc::Slot> slot;
  cudaipc::PendingWork work;
  std::shared_ptr<cudaipc::capi::CopyMemory> memory;
  cudaipc::Bytes own_meta_bytes;  // For a frame that has no loan to keep them.
  mutable cudaipc::capi::MetaTexts meta_texts;
};

namespace cudaipc::capi {

// Throws Errc::InvalidArgument for a frame that has been published.
void require_readable(const cudaipc_frame& frame);

// Makes the frames of one subscriber, store or publisher, which owns it. Any thread may call it.
class FrameMaker {
 public:
  FrameMaker() = default;
  FrameMaker(const FrameMaker&) = delete;
  FrameMaker& operator=(const FrameMaker&) = delete;
  ~FrameMaker();

  // Takes `loan`, or copies it and gives it back if it may not be held. A failure leaves it.
  std::unique_ptr<cudaipc_frame> received(Frame& loan);
  // How many of those it has copied.
  [[nodiscard]] uint64_t copied() const { return copied_; }
  // A frame to be written.
  std::unique_ptr<cudaipc_frame> blank(std::shared_ptr<const Description> description,
                                       std::shared_ptr<Slot> slot, const Layout& layout);

 private:
  std::shared_ptr<const Description> describe(const FormatRef& format);

  std::shared_ptr<CopyMemory> memory_ = std::make_shared<CopyMemory>();
  std::atomic<uint64_t> copied_{0};
  std::mutex mutex_;
  std::shared_ptr<const Description> last_description_;
};

}  // namespace cudaipc::capi
