#pragma once

#include <gst/gst.h>

#include <functional>
#include <list>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/terminal.hpp"
#include "cudaipc/common/refs.hpp"

// Pipelines are put together element by element, so that no user's text is ever parsed as one.
namespace cudaipc::tools {

using gst::Ref;

bool has_element(const char* name);

// Sets a property from text, as gst-launch-1.0 would.
void set(GstElement* element, const char* property, const std::string& value);

// What ipc-stats of cudaipcsink or cudaipcsrc says about `field`.
uint64_t ipc_count(GstElement* element, const char* field);
std::string ipc_transport(GstElement* element);

// A GStreamer pipeline whose errors become exceptions. A command owns it, and runs it from the main
// thread. Streaming threads may call add(), watch_buffers() and fail().
class Pipeline {
 public:
  // Runs on the streaming thread. An exception becomes the pipeline's error.
  using BufferWatcher = std::function<void(GstBuffer*, GstCaps*)>;

  Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { stop(); }

  // The pipeline owns the elements. A missing one is an error that gives the remedy.
  GstElement* add(const char* factory);
  GstElement* add_filter(const std::string& caps);
  static void link(const std::vector<GstElement*>& chain);

  void watch_buffers(GstElement* element, const char* pad, BufferWatcher watcher);

  void play();
  // No callback runs after this.
  void stop();

  // Handles the messages that come within `timeout`, and throws errors. Returns whether the stream
  // has ended.
  bool poll_end(GstClockTime timeout);

  // For other threads: makes poll_end() throw `text`.
  void fail(const char* text);

 private:
  // A probe's data. The pipeline owns it, and the pad's streaming thread reads it.
  struct Watch {
    Pipeline* pipeline;
    BufferWatcher watcher;
  };

  static GstPadProbeReturn on_buffer(GstPad* pad, GstPadProbeInfo* info, gpointer watch);

  Ref<GstElement> pipeline_;
  Ref<GstBus> bus_;
  std::list<Watch> watches_;
  bool ended_ = false;
};

}  // namespace cudaipc::tools
