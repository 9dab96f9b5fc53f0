#pragma once

#include <gst/gst.h>

#include <optional>
#include <string_view>

#include "wire/stream.hpp"

// Segments, tags and serialised custom events to and from the library's Event.
namespace cudaipc::gst {

// The sticky keys of events that the next stream-start makes stale begin with this.
inline constexpr std::string_view kPerStreamKeyPrefix = "stream:";

bool kind_crosses(const GstEvent* event);

// For an event of such a kind. Nothing if it cannot be written as text.
std::optional<Event> write_event(GstEvent* event);

// A new reference, or null if a peer's event is malformed or of a kind that does not cross.
GstEvent* read_event(const Event& event);

}  // namespace cudaipc::gst
