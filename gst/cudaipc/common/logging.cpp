#include "cudaipc/common/logging.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/process.hpp"

namespace cudaipc::gst {

GstDebugCategory* sink_category = nullptr;
GstDebugCategory* source_category = nullptr;
GstDebugCategory* device_category = nullptr;

namespace {

std::array<GstDebugCategory*, kLogCategoryNames.size()> library_categories{};

// In the order of LogLevel.
constexpr std::array kGstLevels{GST_LEVEL_NONE, GST_LEVEL_ERROR, GST_LEVEL_WARNING, GST_LEVEL_INFO,
                                GST_LEVEL_DEBUG};

LogLevel wanted_level(GstDebugCategory* category) {
  // gst_debug_is_active() is no guide, as it stays false under GST_DEBUG.
  const auto* first_unwanted =
      std::ranges::upper_bound(kGstLevels, gst_debug_category_get_threshold(category));
  return static_cast<LogLevel>(first_unwanted - kGstLevels.begin() - 1);
}

LogLevels wanted_levels() {
  LogLevels levels{};
  std::ranges::transform(library_categories, levels.begin(), wanted_level);
  return levels;
}

void pass_to_gstreamer(const LogRecord& record) {
  gst_debug_log_literal(library_categories.at(static_cast<size_t>(record.category)),
                        kGstLevels.at(static_cast<size_t>(record.level)), record.file, "",
                        record.line, nullptr, record.message.c_str());
}

}  // namespace

void register_debug_categories() {
  GST_DEBUG_CATEGORY_INIT(sink_category, "cudaipcsink", 0, "The gst-cudaipc sink");
  GST_DEBUG_CATEGORY_INIT(source_category, "cudaipcsrc", 0, "The gst-cudaipc source");
  GST_DEBUG_CATEGORY_INIT(device_category, "cudaipcdevice", 0,
                          "The CUDA contexts and memory of the gst-cudaipc elements");
  for (size_t index = 0; index < library_categories.size(); ++index) {
    const std::string name = kLogCategoryNames.at(index);
    GST_DEBUG_CATEGORY_INIT(library_categories.at(index), ("cudaipc-" + name).c_str(), 0,
                            ("The " + name + " log of libcudaipc").c_str());
  }
}

std::shared_ptr<LogBridge> LogBridge::shared() {
  return shared_per_process<LogBridge>();
}

LogBridge::LogBridge() : handler_(wanted_levels(), pass_to_gstreamer) {}

void LogBridge::read_thresholds() {
  handler_.set_levels(wanted_levels());
}

}  // namespace cudaipc::gst
