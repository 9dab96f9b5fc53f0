#pragma once

#include <gst/gst.h>

#include <atomic>
#include <cstdint>

#include "cudaipc/common/pads.hpp"

namespace cudaipc::gst {

// Notices frames that the source made but downstream never took. GstBaseSrc throws a buffer away in
// a flush, and tells its subclass neither of that nor of a push that failed. A SourceStream owns
// it. Call it with the pad's stream lock held, except for lost().
class PushTracker {
 public:
  explicit PushTracker(GstPad* pad);

  // GstBaseSrc has a buffer that it means to push.
  void expect_push() { stage_ = Stage::Expected; }
  // Looks at how that push ended. A flush-stop erases the result, so call it before one too.
  void check_last_push(bool was_interrupted);
  // For a frame that the source itself has to give up.
  void count_lost_frame();
  // Whether frames may be missing since the last call. A flush may also have emptied queues
  // downstream, of which the source cannot know.
  bool take_gap() { return has_gap_.exchange(false); }

  [[nodiscard]] uint64_t lost() const { return lost_; }

 private:
  enum class Stage : uint8_t { Idle, Expected, Pushed };

  static GstPadProbeReturn on_probe(GstPad* pad, GstPadProbeInfo* info, gpointer data);

  GstPad* pad_;
  Stage stage_ = Stage::Idle;
  std::atomic<bool> has_gap_{false};
  std::atomic<uint64_t> lost_{0};
  PadProbe probe_;
};

}  // namespace cudaipc::gst
