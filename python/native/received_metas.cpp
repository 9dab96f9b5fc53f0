#include <array>
#include <cstring>

#include "metas.hpp"

namespace cudaipc::python {
namespace {

std::span<const cudaipc_value> items_of(const cudaipc_value& value) {
  return {value.as.items, value.count};
}

// Makes Python's objects from one frame's values. It lives within one call.
class ObjectMaker {
 public:
  nb::dict fields(const cudaipc_value& structure, bool with_name) {
    nb::dict made;
    if (with_name) set(made, kNameKey, name(structure.name));
    for (const cudaipc_value& field : items_of(structure)) set(made, field.key, object(field));
    return made;
  }

  // Each box repeats the same few keys, and making and hashing a str costs more than the rest.
  nb::object name(const char* text) {
    size_t hash = 0;
    for (const char* letter = text; *letter != '\0'; ++letter) hash = hash * 33 + *letter;
    auto& [cached_text, cached] = names_[hash % names_.size()];
    if (cached_text == nullptr || (cached_text != text && std::strcmp(cached_text, text) != 0)) {
      cached = lenient_text(text);
      cached_text = text;
    }
    return cached;
  }

 private:
  void set(const nb::dict& dict, const char* key, const nb::object& value) {
    if (PyDict_SetItem(dict.ptr(), name(key).ptr(), value.ptr()) != 0) throw nb::python_error();
  }

  nb::object object(const cudaipc_value& value) {
    switch (value.type) {
      case CUDAIPC_VALUE_NULL:
        break;
      case CUDAIPC_VALUE_BOOLEAN:
        return nb::bool_(value.as.integer != 0);
      case CUDAIPC_VALUE_INT:
      case CUDAIPC_VALUE_UINT:
      case CUDAIPC_VALUE_INT64:
        return checked(PyLong_FromLongLong(value.as.integer));
      case CUDAIPC_VALUE_UINT64:
        return checked(PyLong_FromUnsignedLongLong(value.as.unsigned_integer));
      case CUDAIPC_VALUE_FLOAT:
      case CUDAIPC_VALUE_DOUBLE:
        return checked(PyFloat_FromDouble(value.as.real));
      case CUDAIPC_VALUE_FRACTION:
        return imported("fractions", "Fraction")(value.as.fraction.numerator,
                                                 value.as.fraction.denominator);
      case CUDAIPC_VALUE_STRING: {
        nb::object text = checked(PyUnicode_DecodeUTF8(value.as.text, value.count, "replace"));
        if (value.name == nullptr) return text;
        return imported("cudaipc._structure", "convert")(name(value.name), text);
      }
      case CUDAIPC_VALUE_BUFFER:
        return nb::bytes(value.as.text, value.count);
      case CUDAIPC_VALUE_STRUCTURE:
        if (std::strcmp(value.name, kArrayName) == 0) {
          return imported("cudaipc._metas", "array_from")(fields(value, true));
        }
        return fields(value, std::strcmp(value.name, kUnnamed) != 0);
      case CUDAIPC_VALUE_ARRAY:
      case CUDAIPC_VALUE_LIST:
        return list(value);
      case CUDAIPC_VALUE_RANGE:
        return checked(PyList_AsTuple(list(value).ptr()));
    }
    return nb::none();
  }

  nb::object list(const cudaipc_value& value) {
    nb::object made = checked(PyList_New(value.count));
    for (uint32_t index = 0; index < value.count; ++index) {
      PyList_SetItem(made.ptr(), index, object(value.as.items[index]).release().ptr());
    }
    return made;
  }

  std::array<std::pair<const char*, nb::object>, 67> names_{};
};

}  // namespace

ReceivedMetas::ReceivedMetas(const cudaipc_frame* frame) {
  cudaipc_metas* handle = nullptr;
  check(cudaipc_frame_get_metas(frame, &handle));
  if (handle != nullptr) handle_.reset(handle, cudaipc_metas_release);
}

nb::dict ReceivedMetas::to_python() const {
  const cudaipc_value* first = nullptr;
  size_t count = 0;
  check(cudaipc_metas_get_values(handle_.get(), &first, &count));
  nb::dict by_name;
  ObjectMaker maker;
  for (size_t index = 0; index < count; ++index) {
    const cudaipc_value& meta = first[index];
    nb::object made;
    try {
      if (meta.type == CUDAIPC_VALUE_STRUCTURE) made = maker.fields(meta, false);
    } catch (const nb::python_error& error) {
      // A value is not of the type that it claims, so the meta is given as it came.
      if (!error.matches(PyExc_ValueError)) throw;
    }
    if (!made.is_valid()) {
      const void* payload = nullptr;
      size_t size = 0;
      check(cudaipc_metas_get_payload(handle_.get(), index, &payload, &size));
      made = nb::bytes(static_cast<const char*>(payload), size);
    }
    const nb::object name = maker.name(meta.name);
    if (!by_name.contains(name)) by_name[name] = nb::list();
    nb::borrow<nb::list>(PyDict_GetItem(by_name.ptr(), name.ptr())).append(made);
  }
  return by_name;
}

}  // namespace cudaipc::python
