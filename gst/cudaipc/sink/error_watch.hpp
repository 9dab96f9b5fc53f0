#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "base/time.hpp"
#include "cudaipc/common/report.hpp"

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
  // An error that is not upstream is got over once frames have flowed for some seconds, for until
  // then the application may yet stop because of it; or once EOS has followed a later frame.
  void on_frame();
  void on_eos();
  // The stream begins anew with `event`, which gets over any error before that was made.
  void on_restart(GstEvent* event);

 private:
  struct Seen {
    std::atomic<bool> any{false};
    std::mutex mutex;
    std::string text;
    bool is_upstream = false;
    bool frames_followed = false;
    Deadline time;
    guint32 seqnum = 0;
    std::shared_ptr<WeakElement> watcher;
  };

  static void on_error(GstBus* bus, GstMessage* message, gpointer data);

  std::shared_ptr<Seen> seen_ = std::make_shared<Seen>();
  Ref<GstBus> bus_;
  gulong handler_ = 0;
};

}  // namespace cudaipc::gst
