#include "calls.hpp"

#include <cstring>

namespace cudaipc::python {
namespace {

constexpr int64_t kSliceMs = 50;
constexpr double kLongestTimeout = 1e9;  // Seconds. More would overflow the clock.

}  // namespace

void raise(cudaipc_status status, const char* text) {
  const nb::str message = lenient_text(text);
  const nb::object kind =
      nb::module_::import_("cudaipc._errors").attr("for_status")(static_cast<int>(status));
  PyErr_SetObject(kind.ptr(), message.ptr());
  throw nb::python_error();
}

nb::str lenient_text(const char* text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

void log_warning(const char* text) {
  const nb::str message = lenient_text(text);
  nb::module_::import_("logging").attr("getLogger")("cudaipc").attr("warning")("%s", message);
}

Slices::Slices(Timeout timeout) {
  if (!timeout) return;
  if (!(*timeout >= 0)) {
    raise(CUDAIPC_ERROR_INVALID_ARGUMENT,
          "timeout must be 0 or more seconds, or None for no limit");
  }
  const std::chrono::duration<double> seconds(std::min(*timeout, kLongestTimeout));
  end_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(seconds);
}

int64_t Slices::next_ms() const {
  if (!end_) return kSliceMs;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*end_ - Clock::now());
  return std::clamp<int64_t>(left.count(), 0, kSliceMs);
}

}  // namespace cudaipc::python
