#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "base/time.hpp"
#include "cudaipc/common/report.hpp"

namespace cudaipc::gst {

// Notices errors anywhere in a sink's pipeline. A source that fails sends EOS, and an application
// answers an error by stopping; consumers must not take either for a clean end. A SinkStream owns
// it. Errors arrive on the thread that posts them, and any thread may call it.
class ErrorWatch {
 public:
  explicit ErrorWatch(const std::shared_ptr<WeakElement>& sink);
  ErrorWatch(const ErrorWatch&) = delete;
  ErrorWatch& operator=(const ErrorWatch&) = delete;
  ~ErrorWatch();

  // The first error that the pipeline has not recovered from, or "".
  [[nodiscard]] std::string error() const;
  // An error that is not upstream of the sink is forgotten once frames have flowed for
  // kErrorReaction, or once a later frame has been followed by EOS.
  void on_frame();
  void on_eos();
  // The stream starts again with `event`, so errors from before that event was made are forgotten.
  void on_restart(GstEvent* event);

 private:
  // Shared with the signal handler, which may still run after the watch has been destroyed.
  struct SharedState {
    std::atomic<bool> has_error{false};
    std::mutex mutex;
    std::string text;
    bool is_upstream = false;
    bool frames_followed = false;
    Deadline time;
    guint32 seqnum = 0;
    std::shared_ptr<WeakElement> sink;
  };

  static void on_error(GstBus* bus, GstMessage* message, gpointer data);

  std::shared_ptr<SharedState> state_ = std::make_shared<SharedState>();
  Ref<GstBus> bus_;
  gulong handler_ = 0;
};

}  // namespace cudaipc::gst
