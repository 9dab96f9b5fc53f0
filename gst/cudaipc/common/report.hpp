#pragma once

#include <gst/gst.h>

#include <exception>
#include <functional>
#include <string>

#include "base/error.hpp"
#include "cudaipc/common/refs.hpp"

// Errors and warnings, from the library to the pipeline's bus.
namespace cudaipc::gst {

void post_error(GstElement* element, const std::exception& error) noexcept;
void post_warning(GstElement* element, const std::string& text) noexcept;

// Runs `body`, and posts an exception as an error, because none may unwind through a C caller.
template <typename Result, typename Body>
Result or_post_error(gpointer element, Result on_error, const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    post_error(GST_ELEMENT(element), error);
    return on_error;
  }
}

// A reference that does not keep its element alive. It is shared by whatever may outlive the
// element, such as a pool or a callback from the library, and any thread may call it.
class WeakElement {
 public:
  explicit WeakElement(GstElement* element) { g_weak_ref_init(&element_, element); }
  WeakElement(const WeakElement&) = delete;
  WeakElement& operator=(const WeakElement&) = delete;
  ~WeakElement() { g_weak_ref_clear(&element_); }

  // Null once the element has been destroyed.
  [[nodiscard]] Ref<GstElement> get() const {
    return Ref<GstElement>(static_cast<GstElement*>(g_weak_ref_get(&element_)));
  }

  // Runs `task` on a thread of GStreamer's, where an application's handlers are free to block.
  void call_async(std::function<void(GstElement*)> task) const;

 private:
  mutable GWeakRef element_{};
};

}  // namespace cudaipc::gst
