#include "cudaipc/meta/events.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "base/limits.hpp"
#include "cudaipc/common/refs.hpp"
#include "cudaipc/meta/peer_text.hpp"
#include "cudaipc/meta/to_tree.hpp"

namespace cudaipc::gst {
namespace {

constexpr const char* kStreamTags = "stream-tags";
constexpr const char* kGlobalTags = "global-tags";

constexpr std::array<std::pair<const char*, guint64 GstSegment::*>, 7> kSegmentTimes{{
    {"base", &GstSegment::base},
    {"offset", &GstSegment::offset},
    {"start", &GstSegment::start},
    {"stop", &GstSegment::stop},
    {"time", &GstSegment::time},
    {"position", &GstSegment::position},
    {"duration", &GstSegment::duration},
}};

std::optional<Event> make_event(GstEventType type, std::string sticky_key,
                                const GstStructure* fields) {
  if (fields == nullptr || sticky_key.size() > limits::kTextBytes) return std::nullopt;
  auto text = write_structure(fields);
  if (!text || text->size() > limits::kEventBytes) return std::nullopt;
  return Event{static_cast<uint32_t>(type), std::move(sticky_key), std::move(*text)};
}

std::optional<Event> write_segment(GstEvent* event) {
  const GstSegment* segment = nullptr;
  gst_event_parse_segment(event, &segment);
  if (segment->format != GST_FORMAT_TIME) return std::nullopt;
  const Ref<GstStructure> fields(gst_structure_new(
      "segment", "flags", G_TYPE_UINT, static_cast<guint>(segment->flags), "rate", G_TYPE_DOUBLE,
      segment->rate, "applied-rate", G_TYPE_DOUBLE, segment->applied_rate, nullptr));
  for (const auto& [name, member] : kSegmentTimes) {
    gst_structure_set(fields.get(), name, G_TYPE_UINT64, segment->*member, nullptr);
  }
  return make_event(GST_EVENT_SEGMENT, "segment", fields.get());
}

GstEvent* read_segment(const GstStructure* fields) {
  constexpr guint kKnownFlags = GST_SEGMENT_FLAG_RESET | GST_SEGMENT_FLAG_TRICKMODE |
                                GST_SEGMENT_FLAG_SEGMENT | GST_SEGMENT_FLAG_TRICKMODE_KEY_UNITS |
                                GST_SEGMENT_FLAG_TRICKMODE_FORWARD_PREDICTED |
                                GST_SEGMENT_FLAG_TRICKMODE_NO_AUDIO;
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  guint flags = 0;
  if (!gst_structure_get_uint(fields, "flags", &flags) ||
      !gst_structure_get_double(fields, "rate", &segment.rate) ||
      !gst_structure_get_double(fields, "applied-rate", &segment.applied_rate)) {
    return nullptr;
  }
  for (const auto& [name, member] : kSegmentTimes) {
    if (!gst_structure_get_uint64(fields, name, &(segment.*member))) return nullptr;
  }
  if (!std::isnormal(segment.rate) || !std::isnormal(segment.applied_rate) ||
      !GST_CLOCK_TIME_IS_VALID(segment.start) || segment.start > segment.stop) {
    return nullptr;
  }
  segment.flags = static_cast<GstSegmentFlags>(flags & kKnownFlags);
  return gst_event_new_segment(&segment);
}

// One field a tag: its value, or an array if it has several. A value that cannot cross, such as a
// huge cover image, is left out so that the other tags still arrive.
std::optional<Event> write_tags(GstEvent* event) {
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event, &tags);
  const bool global = gst_tag_list_get_scope(tags) == GST_TAG_SCOPE_GLOBAL;
  const Ref<GstStructure> fields(gst_structure_new_empty(global ? kGlobalTags : kStreamTags));
  for (gint i = 0; i < gst_tag_list_n_tags(tags); ++i) {
    const char* tag = gst_tag_list_nth_tag_name(tags, i);
    Value values(GST_TYPE_ARRAY);
    for (guint j = 0; j < gst_tag_list_get_tag_size(tags, tag); ++j) {
      const GValue* value = gst_tag_list_get_value_index(tags, tag, j);
      if (can_cross(value)) gst_value_array_append_value(values.get(), value);
    }
    const guint count = gst_value_array_get_size(values.get());
    if (count == 0) continue;
    gst_structure_set_value(fields.get(), tag,
                            count == 1 ? gst_value_array_get_value(values.get(), 0) : values.get());
  }
  return make_event(GST_EVENT_TAG, global ? "tags" : std::string(kPerStreamKeyPrefix) + "tags",
                    fields.get());
}

void add_tag(GstTagList* tags, const char* tag, const GValue* value) {
  if (G_VALUE_TYPE(value) != gst_tag_get_type(tag)) return;
  if (G_VALUE_HOLDS_STRING(value)) {
    const char* text = g_value_get_string(value);
    if (text == nullptr || *text == '\0') return;
  }
  gst_tag_list_add_value(tags, GST_TAG_MERGE_APPEND, tag, value);
}

GstEvent* read_tags(const GstStructure* fields) {
  const bool global = gst_structure_has_name(fields, kGlobalTags) != FALSE;
  if (!global && !gst_structure_has_name(fields, kStreamTags)) return nullptr;
  Ref<GstTagList> tags(gst_tag_list_new_empty());
  gst_tag_list_set_scope(tags.get(), global ? GST_TAG_SCOPE_GLOBAL : GST_TAG_SCOPE_STREAM);
  for (gint i = 0; i < gst_structure_n_fields(fields); ++i) {
    const char* tag = gst_structure_nth_field_name(fields, i);
    if (!gst_tag_exists(tag)) continue;  // Nothing in this process could use it.
    const GValue* value = gst_structure_get_value(fields, tag);
    if (!GST_VALUE_HOLDS_ARRAY(value)) {
      add_tag(tags.get(), tag, value);
      continue;
    }
    constexpr guint kMaxValues = 256;  // Each is compared with all before it.
    for (guint j = 0; j < std::min(gst_value_array_get_size(value), kMaxValues); ++j) {
      add_tag(tags.get(), tag, gst_value_array_get_value(value, j));
    }
  }
  return gst_event_new_tag(tags.release());
}

}  // namespace

bool kind_crosses(const GstEvent* event) {
  constexpr std::array kKinds{GST_EVENT_SEGMENT, GST_EVENT_TAG, GST_EVENT_CUSTOM_DOWNSTREAM,
                              GST_EVENT_CUSTOM_DOWNSTREAM_STICKY, GST_EVENT_CUSTOM_BOTH};
  return std::ranges::find(kKinds, GST_EVENT_TYPE(event)) != kKinds.end();
}

std::optional<Event> write_event(GstEvent* event) {
  const GstEventType type = GST_EVENT_TYPE(event);
  const GstStructure* fields = gst_event_get_structure(event);
  switch (type) {
    case GST_EVENT_SEGMENT:
      return write_segment(event);
    case GST_EVENT_TAG:
      return write_tags(event);
    case GST_EVENT_CUSTOM_DOWNSTREAM_STICKY:
      if (fields == nullptr) return std::nullopt;
      return make_event(type, std::string("custom:") + gst_structure_get_name(fields), fields);
    default:
      return make_event(type, "", fields);
  }
}

GstEvent* read_event(const Event& event) {
  if (event.text.size() > limits::kEventBytes) return nullptr;
  Ref<GstStructure> fields = parse_structure(event.text);
  if (!fields) return nullptr;
  switch (event.type) {
    case GST_EVENT_SEGMENT:
      return read_segment(fields.get());
    case GST_EVENT_TAG:
      return read_tags(fields.get());
    case GST_EVENT_CUSTOM_DOWNSTREAM:
    case GST_EVENT_CUSTOM_DOWNSTREAM_STICKY:
    case GST_EVENT_CUSTOM_BOTH:
      return gst_event_new_custom(static_cast<GstEventType>(event.type), fields.release());
    default:
      return nullptr;
  }
}

}  // namespace cudaipc::gst
