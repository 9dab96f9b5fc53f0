#pragma once

#include <memory>
#include <memory_resource>
#include <span>

#include "calls.hpp"

// Metas between Python's objects and the C API's values. The library has the rules for both.
namespace cudaipc::python {

// The key for a nested structure's own name. No field can be called so.
inline constexpr const char* kNameKey = "__name__";
// The name of a nested structure that has no such key.
inline constexpr const char* kUnnamed = "fields";

// The name of a nested structure that cudaipc.meta_array() has made.
inline constexpr const char* kArrayName = "cudaipc-array";

// Takes over the result of a call of Python's C API.
inline nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

inline nb::object imported(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

// A received frame's metas, which stay readable after its release. Its Frame owns it, and it is
// called with the GIL.
class ReceivedMetas {
 public:
  explicit ReceivedMetas(const cudaipc_frame* frame);

  // For each name, a list of its metas. Each is a dict, or bytes if it is no structure.
  [[nodiscard]] nb::dict to_python() const;

 private:
  std::shared_ptr<cudaipc_metas> handle_;  // Null if the frame has none.
};

// The `meta` argument of publish(), as values. It is made with the GIL. It copies all that it
// needs, so the values can be read without the GIL, whatever becomes of the argument.
class OutgoingMetas {
 public:
  // Raises InvalidArgument for an object that no value can stand for.
  explicit OutgoingMetas(nb::handle by_name);

  [[nodiscard]] std::span<const cudaipc_value> values() const { return values_; }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  std::span<const cudaipc_value> values_;
};

}  // namespace cudaipc::python
