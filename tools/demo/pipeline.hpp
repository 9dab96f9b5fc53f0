#pragma once

#include <gst/gst.h>

#include <functional>
#include <list>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/terminal.hpp"

// Pipelines are put together element by element, so that no user's text is ever parsed as one.
namespace cudaipc::tools {

// The deleter of Owned. It has no state.
struct Unref {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstStructure* structure) const { gst_structure_free(structure); }
  void operator()(GError* error) const { g_error_free(error); }
  void operator()(char* text) const { g_free(text); }
  void operator()(void* object) const { gst_object_unref(object); }
};

template <typename T>
using Owned = std::unique_ptr<T, Unref>;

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

  Owned<GstElement> pipeline_;
  Owned<GstBus> bus_;
  std::list<Watch> watches_;
  bool ended_ = false;
};

}  // namespace cudaipc::tools
