#pragma once

#include <gst/gst.h>

#include <memory>

#include "base/log.hpp"

// The plugin's debug categories. GST_DEBUG='cudaipc*:9' shows them all.
namespace cudaipc::gst {

extern GstDebugCategory* sink_category;
extern GstDebugCategory* source_category;
// For what both elements share: CUDA contexts and GstMemory.
extern GstDebugCategory* device_category;

// The plugin calls it once, before it registers an element.
void register_debug_categories();

// Passes the library's log to GStreamer, in one category for each of the library's. All elements
// share one, which ends with the last of them, because gst_deinit() frees the categories. Any
// thread may call it.
class LogBridge {
 public:
  static std::shared_ptr<LogBridge> shared();
  LogBridge();

  // GStreamer does not announce a change of threshold, so each element calls this as it starts.
  void read_thresholds();

 private:
  LogHandler handler_;
};

}  // namespace cudaipc::gst
