#pragma once

#include <gst/gst.h>

#include <span>
#include <vector>

#include "draw/box_drawer.hpp"

// The boxes among a buffer's metas. Their labels are the text of quarks, which lasts for good.
namespace cudaipc::gst {

// Gives each region of interest of the writable `buffer` a detection of gstreamer-analytics, unless
// it has one. Returns all its boxes, each once.
std::vector<Box> unify_boxes(GstBuffer* buffer);

// These two do nothing in a build without gstreamer-analytics.
std::vector<Box> detections_of(GstBuffer* buffer);
void add_detections(GstBuffer* buffer, std::span<const Box> boxes);

inline std::string_view label_of(GQuark quark) {
  return quark != 0 ? g_quark_to_string(quark) : "";
}

}  // namespace cudaipc::gst
