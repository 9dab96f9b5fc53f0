#pragma once

#include <atomic>
#include <string>

#include "cudaipc/common/refs.hpp"
#include "meters.hpp"

namespace cudaipc::bench {

// Elements between two bare pads, so that nothing but those elements is measured. Frames are pushed
// into its open sink pad, if it has one, and are counted as they leave its open source pad. The
// Worker owns it. A sending thread calls send(), streaming threads the callbacks, and the main
// thread the rest.
class Pipeline : public Sender {
 public:
  // `caps` is what is pushed, and what is asked for.
  Pipeline(const std::string& description, const std::string& caps);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() override;

  void set_state(GstState state);
  Sent send(const Work& work) override;
  void send_end_of_stream();

  [[nodiscard]] bool takes_frames() const { return input_pad_ != nullptr; }
  [[nodiscard]] Meter* meter() { return output_pad_ ? &meter_ : nullptr; }
  [[nodiscard]] bool ended() const { return ended_; }
  // How many regions of interest the last frame had that are as send() attaches them.
  [[nodiscard]] uint32_t boxes_in_last_frame() const { return boxes_in_last_frame_; }
  // The ipc-stats of the element called "ipc", as text; empty if it has none.
  [[nodiscard]] std::string stats() const;

 private:
  void attach_input(GstPad* sink_pad);
  void attach_output(GstPad* source_pad);
  void start_stream();

  static GstFlowReturn on_buffer(GstPad* pad, GstObject* parent, GstBuffer* buffer);
  static gboolean on_event(GstPad* pad, GstObject* parent, GstEvent* event);
  static gboolean on_query(GstPad* pad, GstObject* parent, GstQuery* query);
  static GstBusSyncReply on_message(GstBus* bus, GstMessage* message, gpointer self);

  gst::Ref<GstCaps> caps_;
  gst::Ref<GstElement> pipeline_;
  gst::Ref<GstPad> input_pad_;
  gst::Ref<GstPad> output_pad_;
  gst::Ref<GstBufferPool> pool_;
  GstVideoInfo input_info_{};
  GstVideoInfo output_info_{};
  Meter meter_;
  std::atomic<bool> ended_ = false;
  std::atomic<uint32_t> boxes_in_last_frame_ = 0;
};

}  // namespace cudaipc::bench
