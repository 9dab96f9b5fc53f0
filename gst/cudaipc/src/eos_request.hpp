#pragma once

#include <gst/gst.h>

#include <mutex>

#include "cudaipc/common/pads.hpp"
#include "cudaipc/common/refs.hpp"

namespace cudaipc::gst {

// Keeps an EOS that the application has sent to the source, until the streaming thread ends the
// stream with it. A flush cancels it. A SourceStream owns it, and any thread may call it.
class EosRequest {
 public:
  explicit EosRequest(GstPad* pad);

  void set(Ref<GstEvent> eos);
  [[nodiscard]] bool is_pending() const;

 private:
  static GstPadProbeReturn on_event(GstPad* pad, GstPadProbeInfo* info, gpointer data);

  mutable std::mutex mutex_;
  Ref<GstEvent> eos_;
  PadProbe probe_;
};

}  // namespace cudaipc::gst
