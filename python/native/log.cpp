#include "log.hpp"

#include <atomic>
#include <future>
#include <tuple>

namespace cudaipc::python {
namespace {

// How long the interpreter's exit waits for the last records. A Python handler may block for ever.
constexpr auto kLastRecordsAtExit = std::chrono::seconds(2);

cudaipc_log_handler* forwarder = nullptr;  // Guarded by the GIL, as is the next.
cudaipc_log_handler* in_place_of_stderr = nullptr;
std::atomic<bool> interpreter_is_ending{false};

// Runs on the log's thread. It owns no object with a destructor, because Python may end the thread
// in any of these calls.
void forward(const cudaipc_log_record* record, void* function) {
  if (interpreter_is_ending || Py_IsInitialized() == 0) return;
  try {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject* result = PyObject_CallFunction(static_cast<PyObject*>(function), "isssiK",
                                             static_cast<int>(record->level), record->category,
                                             record->message, record->file, record->line,
                                             static_cast<unsigned long long>(record->time));
    if (result == nullptr) PyErr_WriteUnraisable(static_cast<PyObject*>(function));
    Py_XDECREF(result);
    PyGILState_Release(state);
  } catch (...) {
    // Python is ending this thread at exit. Unwinding through the library would abort the process.
    for (;;) pause();
  }
}

void open_log(nb::handle function) {
  // The reference is never dropped, since a call may outlast close_log().
  check(cudaipc_log_handler_open("off", forward, function.inc_ref().ptr(), &forwarder));
  // Python prints what CUDAIPC_LOG asks for, so the library must not print it too.
  const auto discard = [](const cudaipc_log_record*, void*) {};
  check(cudaipc_log_handler_open(nullptr, discard, nullptr, &in_place_of_stderr));
}

// False if `levels` is not understood, or the log is closed.
bool set_log_levels(const nb::bytes& levels) {
  return cudaipc_log_handler_set_levels(forwarder, levels.c_str()) == CUDAIPC_OK;
}

void close_log() {
  std::packaged_task<void()> close_both([first = std::exchange(forwarder, nullptr),
                                         second = std::exchange(in_place_of_stderr, nullptr)] {
    cudaipc_log_handler_close(first);
    cudaipc_log_handler_close(second);
  });
  const std::future<void> closed = close_both.get_future();
  const std::shared_ptr<void> on_return(nullptr, [](void*) { interpreter_is_ending = true; });
  std::thread(std::move(close_both)).detach();
  without_gil([&] {
    std::ignore = closed.wait_for(kLastRecordsAtExit);
    return CUDAIPC_OK;
  });
}

}  // namespace

void bind_log(nb::module_& module) {
  module.def("open_log", open_log);
  module.def("set_log_levels", set_log_levels);
  module.def("close_log", close_log);
}

}  // namespace cudaipc::python
