#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "cudaipc.h"

// How the C API is called from Python: errors, the GIL, Ctrl-C, warnings and closing.
namespace cudaipc::python {

namespace nb = nanobind;

// Raises the exception that cudaipc/_errors.py has for `status`.
[[noreturn]] void raise(cudaipc_status status, const char* text);

inline void check(cudaipc_status status) {
  if (status != CUDAIPC_OK) raise(status, cudaipc_last_error());
}

// Text from a peer may be anything.
nb::str lenient_text(const char* text);

void log_warning(const char* text);

inline nb::object seconds_or_none(uint64_t nanoseconds) {
  if (nanoseconds == CUDAIPC_NONE) return nb::none();
  return nb::float_(static_cast<double>(nanoseconds) / 1e9);
}

inline nb::tuple as_tuple(const cudaipc_subscriber_stats& now) {
  return nb::make_tuple(static_cast<int>(now.ipc_mode), now.connected != 0, now.received,
                        now.dropped, now.skipped, now.copied, now.held, now.imports, now.reconnects,
                        now.regions, now.bytes, seconds_or_none(now.frame_age));
}

// Runs a call of the C API, which never throws.
template <typename Call>
cudaipc_status without_gil(const Call& call) {
  PyThreadState* thread = PyEval_SaveThread();
  const cudaipc_status status = call();
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // Python is ending a daemon thread at exit. Unwinding through nanobind would abort the process.
    for (;;) pause();
  }
  return status;
}

// Seconds; nothing means no limit.
using Timeout = std::optional<double>;

// Divides a time-out into waits so short that Ctrl-C is answered promptly. It lives within one
// call.
class Slices {
 public:
  explicit Slices(Timeout timeout);
  [[nodiscard]] int64_t next_ms() const;
  [[nodiscard]] bool expired() const { return end_ && Clock::now() >= *end_; }

 private:
  using Clock = std::chrono::steady_clock;
  std::optional<Clock::time_point> end_;
};

// A handle, such as a subscriber or a video, which one thread may close while another waits.
// Its Python object owns it, and any thread that holds the GIL may call it.
template <typename Handle>
class Endpoint {
 public:
  using TakeWarning = const char* (*)(Handle*);

  Endpoint(std::shared_ptr<Handle> handle, const char* closed_text, TakeWarning take_warning)
      : handle_(std::move(handle)), closed_text_(closed_text), take_warning_(take_warning) {}

  [[nodiscard]] std::shared_ptr<Handle> handle() const {
    if (!handle_) raise(CUDAIPC_ERROR_CLOSED, closed_text_);
    return handle_;
  }

  [[nodiscard]] bool closed() const { return !handle_; }

  // Other threads let go of the handle within a slice, and an address is free only then. The limit
  // is for a forked child, which has their references but not the threads.
  void close() {
    std::shared_ptr<Handle> last = std::move(handle_);
    const Slices timeout(2);
    without_gil([&] {
      while (last.use_count() > 1 && !timeout.expired()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      last.reset();
      return CUDAIPC_OK;
    });
  }

  void log_warnings() const {
    while (handle_ && take_warning_ != nullptr) {
      const char* text = take_warning_(handle_.get());
      if (text == nullptr) return;
      log_warning(text);
    }
  }

  // Repeats `call(handle, timeout_ms)` until it succeeds, or else the time is up.
  template <typename Call>
  [[nodiscard]] bool try_wait(Timeout timeout, const Call& call) const {
    const Slices slices(timeout);
    for (;;) {
      // It is dropped before any Python code runs, which might call close().
      std::shared_ptr<Handle> held = handle();
      const int64_t timeout_ms = slices.next_ms();
      const cudaipc_status status =
          without_gil([&] { return call(std::exchange(held, nullptr).get(), timeout_ms); });
      log_warnings();
      if (status == CUDAIPC_OK) return true;
      if (status != CUDAIPC_TIMED_OUT) check(status);
      if (slices.expired()) return false;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  }

  template <typename Call>
  void wait(Timeout timeout, const Call& call) const {
    if (!try_wait(timeout, call)) check(CUDAIPC_TIMED_OUT);
  }

 private:
  std::shared_ptr<Handle> handle_;
  const char* closed_text_;
  TakeWarning take_warning_;
};

}  // namespace cudaipc::python
