#pragma once

#include <gst/base/gstbasetransform.h>
#include <gst/video/video.h>

#include <atomic>
#include <optional>
#include <set>
#include <string>

#include "cudaipc/common/refs.hpp"
#include "cudaipc/meta/boxes.hpp"
#include "cudaipc/meta/frame_id_meta.hpp"
#include "cudaipc/overlay/result_matcher.hpp"
#include "session/consumer/subscriber.hpp"

namespace cudaipc::gst {

// The values of the overlay's properties. The element's mutex guards them, and a stream copies
// them.
struct OverlaySettings {
  std::string results;
  unsigned max_wait_ms = 100;
  unsigned hold_ms = 0;
  bool draw = true;
};

// One run of a cudaipcoverlay, from its start to its stop: it gives each buffer its results, and
// draws its boxes. The element owns it. The methods are grouped by the thread that calls them.
class OverlayStream {
 public:
  OverlayStream(GstBaseTransform* element, OverlaySettings settings);

  // For the streaming thread.
  void set_caps(GstCaps* caps);
  // `buffer` is writable, though its memory need not be.
  GstFlowReturn process(GstBuffer* buffer);

  // For any thread.
  // While set, process() waits for no result.
  void interrupt(bool interrupted);
  [[nodiscard]] GstClockTime latency() const;
  [[nodiscard]] Ref<GstStructure> stats() const { return describe(counts_); }
  static Ref<GstStructure> stats_before_start() { return describe({}); }
  void stop();

 private:
  struct Counts {
    std::atomic<uint64_t> matched{0};
    std::atomic<uint64_t> held{0};
    std::atomic<uint64_t> unmatched{0};
    std::atomic<uint64_t> skipped_metas{0};
  };

  static Ref<GstStructure> describe(const Counts& counts);

  // Null, with a warning, unless results can apply to the buffer.
  const FrameIdMeta* frame_of(GstBuffer* buffer);
  // Both return false if they were interrupted. The second waits only for the first result.
  bool wait_for_result(const FrameIdMeta& frame);
  bool read_results(Deadline until, uint64_t stream);
  void accept(const Frame& received, uint64_t stream);
  void attach_result(const FrameIdMeta& frame, GstBuffer* buffer);
  void draw(GstBuffer* buffer, std::span<const Box> boxes);
  void warn_once(const std::string& text);

  GstBaseTransform* element_;
  const OverlaySettings settings_;
  std::optional<Subscriber> subscriber_;
  ResultMatcher matcher_;
  uint64_t results_of_other_streams_ = 0;  // Since the last one of the frames' own stream.
  std::optional<VideoFormat> format_;
  GstVideoInfo info_{};
  std::shared_ptr<Gpu> gpu_;
  std::set<std::string> warnings_;
  Counts counts_;
};

}  // namespace cudaipc::gst
