#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "report.hpp"

namespace cudaipc::gst {

// Notices errors anywhere in an element's pipeline. A source that fails sends EOS, and an
// application answers an error by stopping; consumers must not take either for a clean end.
class ErrorWatch {
 public:
  explicit ErrorWatch(const std::shared_ptr<WeakElement>& sink);
  ErrorWatch(const ErrorWatch&) = delete;
  ErrorWatch& operator=(const ErrorWatch&) = delete;
  ~ErrorWatch();

  // The first error that the pipeline has not got over, or "".
  [[nodiscard]] std::string error() const;
  // The stream goes on, so an error elsewhere in the pipeline was not its end.
  void on_frame();
  // The stream begins anew, which gets over any error.
  void forget();

 private:
  struct Seen {
    std::atomic<bool> any{false};
    std::mutex mutex;
    std::string text;
    bool is_upstream = false;
    std::shared_ptr<WeakElement> watcher;
  };

  static void on_error(GstBus* bus, GstMessage* message, gpointer data);

  std::shared_ptr<Seen> seen_ = std::make_shared<Seen>();
  Ref<GstBus> bus_;
  gulong handler_ = 0;
};

}  // namespace cudaipc::gst
