#include "cudaipc/common/logging.hpp"

#include <doctest/doctest.h>

#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace cudaipc::gst {
namespace {

// Collects what reaches GStreamer's debug system, from any thread, during one test.
class DebugLines {
 public:
  DebugLines() {
    gst_init(nullptr, nullptr);
    register_debug_categories();
    gst_debug_remove_log_function(gst_debug_log_default);
    gst_debug_add_log_function(collect, this, nullptr);
  }
  DebugLines(const DebugLines&) = delete;
  DebugLines& operator=(const DebugLines&) = delete;
  ~DebugLines() {
    gst_debug_remove_log_function_by_data(this);
    gst_debug_set_threshold_from_string("0", TRUE);
  }

  std::vector<std::string> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(lines_, {});
  }

 private:
  static void collect(GstDebugCategory* category, GstDebugLevel level, const gchar* /*file*/,
                      const gchar* /*function*/, gint /*line*/, GObject* /*object*/,
                      GstDebugMessage* message, gpointer data) {
    auto& self = *static_cast<DebugLines*>(data);
    const std::lock_guard lock(self.mutex_);
    self.lines_.push_back(std::string(gst_debug_category_get_name(category)) + " " +
                          std::to_string(level) + " " + gst_debug_message_get(message));
  }

  std::mutex mutex_;
  std::vector<std::string> lines_;
};

using Lines = std::vector<std::string>;

TEST_CASE("the library's records reach GStreamer unchanged, under each category's threshold") {
  DebugLines debug;
  gst_debug_set_threshold_from_string("cudaipc-producer:9,cudaipc-socket:3", TRUE);
  {
    const LogBridge bridge;
    CUDAIPC_LOG(Producer, Debug, "100%s sure");
    CUDAIPC_LOG(Producer, Info, "joined");
    CUDAIPC_LOG(Socket, Info, "too detailed");
    CUDAIPC_LOG(Socket, Warning, "refused");
    CUDAIPC_LOG(Socket, Error, "failed");
    CUDAIPC_LOG(Consumer, Error, "not asked for");
  }
  CHECK(debug.take() == Lines{"cudaipc-producer 5 100%s sure", "cudaipc-producer 4 joined",
                              "cudaipc-socket 2 refused", "cudaipc-socket 1 failed"});
}

TEST_CASE("no message is made until a threshold asks for it, or after the last element has gone") {
  const DebugLines debug;
  int made = 0;
  const auto log = [&] { CUDAIPC_LOG(Memory, Error, std::to_string(++made)); };
  auto bridge = LogBridge::shared();
  CHECK(LogBridge::shared() == bridge);
  log();
  CHECK(made == 0);

  gst_debug_set_threshold_from_string("cudaipc*:9", TRUE);
  bridge->read_thresholds();
  log();
  CHECK(made == 1);

  bridge.reset();
  log();
  CHECK(made == 1);
}

}  // namespace
}  // namespace cudaipc::gst
