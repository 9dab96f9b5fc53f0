#include "cudaipc/time_range.hpp"

#include <algorithm>

#include "common/pipeline.hpp"

namespace cudaipc::command {

void TimeRange::watch(GstPad* pad) {
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_BUFFER, on_buffer, this, nullptr);
}

GstPadProbeReturn TimeRange::on_buffer(GstPad* pad, GstPadProbeInfo* info, gpointer self) {
  const GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
  const GstClockTime time = GST_BUFFER_PTS_IS_VALID(buffer) ? buffer->pts : buffer->dts;
  if (const auto segment = tools::time_segment(pad); segment && GST_CLOCK_TIME_IS_VALID(time)) {
    static_cast<TimeRange*>(self)->add(*segment, time,
                                       GST_BUFFER_DURATION_IS_VALID(buffer) ? buffer->duration : 0);
  }
  return GST_PAD_PROBE_OK;
}

void TimeRange::add(const GstSegment& segment, GstClockTime time, GstClockTime duration) {
  // What an edit list leaves out is demuxed, but never shown.
  guint64 start = 0;
  guint64 stop = 0;
  if (!gst_segment_clip(&segment, GST_FORMAT_TIME, time, time + duration, &start, &stop)) return;
  const GstClockTime shown = gst_segment_to_stream_time(&segment, GST_FORMAT_TIME, start);
  if (!GST_CLOCK_TIME_IS_VALID(shown)) return;
  ++count_;
  first_start_ = std::min(first_start_, shown);
  last_start_ = std::max(last_start_, shown);
  last_end_ = std::max(last_end_, shown + (stop - start));
  last_timestamp_ = std::max(last_timestamp_, stop);
}

GstClockTime TimeRange::end() const {
  if (count_ == 0) return GST_CLOCK_TIME_NONE;
  // Not every container says how long its last frame lasts.
  const GstClockTime usual = count_ > 1 ? (last_start_ - first_start_) / (count_ - 1) : 0;
  return std::max(last_end_, last_start_ + usual);
}

}  // namespace cudaipc::command
