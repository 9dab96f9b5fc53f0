#include <bit>
#include <cstring>
#include <string>
#include <string_view>

#include "metas.hpp"

namespace cudaipc::python {
namespace {

// Lists may share their items, so small objects can stand for more values than memory holds. No
// metas that come to this much could be within the library's limit.
constexpr size_t kMaxBytesAndValues = size_t{1} << 20;

// The way to an object, for errors. Each lies on the stack of the call that converts that object.
struct Path {
  const Path* parent = nullptr;
  nb::handle key;  // Null for an item, which has an index.
  size_t index = 0;
};

std::string repr_of(nb::handle object) {
  return nb::repr(object).c_str();
}

std::string type_name_of(nb::handle object) {
  return nb::str(object.type().attr("__name__")).c_str();
}

std::string path_text(const Path& path) {
  return (path.parent != nullptr ? path_text(*path.parent) : "meta") + '[' +
         (path.key.is_valid() ? repr_of(path.key) : std::to_string(path.index)) + ']';
}

[[noreturn]] void refuse(const std::string& text) {
  raise(CUDAIPC_ERROR_INVALID_ARGUMENT, text.c_str());
}

[[noreturn]] void refuse(const Path& path, const std::string& problem) {
  refuse(path_text(path) + ": " + problem);
}

bool is_instance(nb::handle object, const char* module, const char* type) {
  const int answer = PyObject_IsInstance(object.ptr(), imported(module, type).ptr());
  if (answer < 0) throw nb::python_error();
  return answer != 0;
}

bool is_sequence(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

// A dict of the same items, or null if `object` is no mapping.
nb::object as_dict(nb::handle object) {
  if (PyDict_CheckExact(object.ptr())) return nb::borrow(object);
  if (!is_instance(object, "collections.abc", "Mapping")) return {};
  return imported("builtins", "dict")(object.attr("items")());
}

// Nothing unless `object` is a str that UTF-8 can encode.
std::optional<std::string_view> utf8_of(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) return std::nullopt;
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text != nullptr) return std::string_view(text, size);
  if (PyErr_ExceptionMatches(PyExc_UnicodeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return std::nullopt;
}

bool is_integer(const cudaipc_value& value) {
  return value.type >= CUDAIPC_VALUE_INT && value.type <= CUDAIPC_VALUE_UINT64;
}

bool fits_fraction(int64_t term) {
  return term > INT32_MIN && term <= INT32_MAX;
}

// Gives a number the wider `type`. False if that type cannot hold it exactly.
bool widen(cudaipc_value& number, cudaipc_value_type type) {
  if (number.type == type) return true;
  const cudaipc_value_type from = std::exchange(number.type, type);
  if (from == CUDAIPC_VALUE_FRACTION) {
    const auto [numerator, denominator] = number.as.fraction;
    number.as.real = static_cast<double>(numerator) / denominator;
    return std::has_single_bit(static_cast<uint32_t>(denominator));
  }
  const int64_t integer = number.as.integer;
  const bool is_negative = from != CUDAIPC_VALUE_UINT64 && integer < 0;
  if (type == CUDAIPC_VALUE_DOUBLE) {
    const uint64_t size = is_negative ? 0 - number.as.unsigned_integer : number.as.unsigned_integer;
    number.as.real = is_negative ? static_cast<double>(integer) : static_cast<double>(size);
    return size == 0 || size >> std::countr_zero(size) < uint64_t{1} << 53;
  }
  if (type == CUDAIPC_VALUE_FRACTION) {
    number.as.fraction = {static_cast<int32_t>(integer), 1};
    return from == CUDAIPC_VALUE_INT && fits_fraction(integer);
  }
  return type == CUDAIPC_VALUE_INT64 || !is_negative;
}

// C code expects the numbers of an array to share a type, so they do if one holds them all exactly.
void share_number_type(std::span<cudaipc_value> items) {
  cudaipc_value_type widest = CUDAIPC_VALUE_INT;
  for (const cudaipc_value& item : items) {
    if (!is_integer(item) && item.type != CUDAIPC_VALUE_DOUBLE &&
        item.type != CUDAIPC_VALUE_FRACTION) {
      return;
    }
    if (widest == CUDAIPC_VALUE_DOUBLE) continue;
    widest = item.type == CUDAIPC_VALUE_DOUBLE ? item.type : std::max(widest, item.type);
  }
  if (std::ranges::all_of(items, [&](cudaipc_value copy) { return widen(copy, widest); })) {
    for (cudaipc_value& item : items) widen(item, widest);
  }
}

// Makes one frame's values in its caller's memory. It lives within one call. An object's own code
// may change the dict or the list that holds it, so each is held while it is converted.
class ValueMaker {
 public:
  explicit ValueMaker(std::pmr::memory_resource& memory) : memory_(memory) {}

  std::span<const cudaipc_value> metas(nb::handle by_name) {
    const nb::object dict = as_dict(by_name);
    if (!dict.is_valid()) {
      refuse("meta must be a dict of metas by name, not " + type_name_of(by_name));
    }
    return each_entry(dict, {}, [&](nb::handle name, nb::handle given, cudaipc_value& value) {
      const Path path{nullptr, name};
      value.name = c_string(name, path);
      if (value.name == nullptr) {
        refuse(repr_of(name) + " cannot name a meta: use a str of ASCII letters, digits and _+-");
      }
      if (is_sequence(given)) {
        each_item(given, value, path, [&](auto&&... item) { meta(item...); });
      } else {
        meta(given, value, path);
      }
      return true;
    });
  }

 private:
  void* allocate(size_t count, size_t size, const Path& path) {
    spent_ += count;
    if (spent_ > kMaxBytesAndValues) {
      const Path* meta = &path;
      while (meta->parent != nullptr) meta = meta->parent;
      refuse(*meta, "a frame's metas may take 1 MiB at most: send large data as frames of its own");
    }
    return memory_.allocate(count * size, alignof(cudaipc_value));
  }

  std::span<cudaipc_value> values(size_t count, const Path& path) {
    auto* first = static_cast<cudaipc_value*>(allocate(count, sizeof(cudaipc_value), path));
    std::uninitialized_value_construct_n(first, count);
    return {first, count};
  }

  const char* copy(std::string_view text, const Path& path) {
    auto* letters = static_cast<char*>(allocate(text.size() + 1, 1, path));
    letters[text.copy(letters, text.size())] = '\0';
    return letters;
  }

  // Null if a C string cannot stand for `object`.
  const char* c_string(nb::handle object, const Path& path) {
    const auto text = utf8_of(object);
    return text && text->find('\0') == std::string_view::npos ? copy(*text, path) : nullptr;
  }

  const char* key_or_name(nb::handle object, const Path& path) {
    const char* text = c_string(object, path);
    if (text == nullptr) {
      refuse(path, repr_of(object) +
                       " cannot be a key or a name: use a str of ASCII letters, digits and _+/:.-");
    }
    return text;
  }

  // `convert(key, object, value)` returns whether it has made a value of that entry.
  template <typename Convert>
  std::span<cudaipc_value> each_entry(nb::handle dict, const Path& path, const Convert& convert) {
    const std::span<cudaipc_value> made = values(PyDict_Size(dict.ptr()), path);
    size_t count = 0;
    Py_ssize_t position = 0;
    PyObject* key = nullptr;
    PyObject* object = nullptr;
    while (count < made.size() && PyDict_Next(dict.ptr(), &position, &key, &object) != 0) {
      if (convert(nb::borrow(key), nb::borrow(object), made[count])) ++count;
    }
    return made.first(count);
  }

  template <typename Convert>
  std::span<cudaipc_value> each_item(nb::handle sequence, cudaipc_value& array, const Path& path,
                                     const Convert& convert) {
    const auto size = [&] { return static_cast<size_t>(PySequence_Size(sequence.ptr())); };
    const std::span<cudaipc_value> made = values(size(), path);
    array.type = CUDAIPC_VALUE_ARRAY;
    array.as.items = made.data();
    for (; array.count < std::min(made.size(), size()); ++array.count) {
      convert(nb::object(sequence[array.count]), made[array.count], Path{&path, {}, array.count});
    }
    return made.first(array.count);
  }

  // Anything but a mapping becomes a value that the library refuses, with the reason.
  void meta(nb::handle given, cudaipc_value& value, const Path& path) {
    if (PyBytes_Check(given.ptr())) {
      value.type = CUDAIPC_VALUE_BUFFER;
    } else if (const nb::object dict = as_dict(given); dict.is_valid()) {
      structure(dict, value, path, 0);
    }
  }

  void structure(nb::handle dict, cudaipc_value& value, const Path& path, unsigned depth) {
    if (depth > 0) value.name = kUnnamed;
    const auto fields = each_entry(dict, path, [&](nb::handle key, nb::handle given, auto& field) {
      field.key = key_or_name(key, path);
      if (field.key[0] != '_' || std::strcmp(field.key, kNameKey) != 0) {
        any(given, field, {&path, key}, depth + 1);
        return true;
      }
      if (depth == 0) refuse(path, "only a nested dict has a '__name__': leave it out");
      value.name = key_or_name(given, path);
      return false;
    });
    value.type = CUDAIPC_VALUE_STRUCTURE;
    value.count = static_cast<uint32_t>(fields.size());
    value.as.items = fields.data();
  }

  void any(nb::handle given, cudaipc_value& value, const Path& path, unsigned depth) {
    if (depth > CUDAIPC_MAX_META_DEPTH) return;  // The library refuses any value that is so deep.
    PyObject* object = given.ptr();
    const bool is_plain = PyLong_CheckExact(object) || PyFloat_CheckExact(object) ||
                          PyUnicode_CheckExact(object) || PyDict_CheckExact(object) ||
                          PyList_CheckExact(object) || PyBool_Check(object) || given.is_none();
    // Python's own form of an array or a scalar of NumPy, PyTorch and their like.
    if (!is_plain && nb::hasattr(given, "tolist")) {
      return plain(given.attr("tolist")(), value, path, depth);
    }
    plain(given, value, path, depth);
  }

  void plain(nb::handle given, cudaipc_value& value, const Path& path, unsigned depth) {
    PyObject* object = given.ptr();
    if (given.is_none()) {
      value.type = CUDAIPC_VALUE_NULL;
    } else if (PyBool_Check(object)) {
      value.type = CUDAIPC_VALUE_BOOLEAN;
      value.as.integer = object == Py_True ? 1 : 0;
    } else if (PyLong_Check(object)) {
      integer(given, value, path);
    } else if (PyUnicode_Check(object)) {
      const auto text = utf8_of(given);
      if (!text) refuse(path, "text must be Unicode with no NUL: attach it as bytes");
      counted(CUDAIPC_VALUE_STRING, *text, value, path);
    } else if (PyDict_CheckExact(object)) {
      structure(given, value, path, depth);
    } else if (is_sequence(given)) {
      share_number_type(
          each_item(given, value, path, [&](auto&&... item) { any(item..., depth + 1); }));
    } else if (PyFloat_Check(object)) {
      value.type = CUDAIPC_VALUE_DOUBLE;
      value.as.real = PyFloat_AsDouble(object);
    } else if (PyBytes_Check(object)) {
      counted(CUDAIPC_VALUE_BUFFER,
              {PyBytes_AsString(object), static_cast<size_t>(PyBytes_Size(object))}, value, path);
    } else {
      uncommon(given, value, path, depth);
    }
  }

  void uncommon(nb::handle given, cudaipc_value& value, const Path& path, unsigned depth) {
    if (PyByteArray_Check(given.ptr())) {
      plain(checked(PyBytes_FromObject(given.ptr())), value, path, depth);
    } else if (is_instance(given, "fractions", "Fraction")) {
      int64_t numerator = 0;
      int64_t denominator = 0;
      if (!nb::try_cast(nb::object(given.attr("numerator")), numerator) ||
          !nb::try_cast(nb::object(given.attr("denominator")), denominator) ||
          !fits_fraction(numerator) || !fits_fraction(denominator)) {
        refuse(path, "a fraction's terms must fit 32 bits: send it as a float");
      }
      value.type = CUDAIPC_VALUE_FRACTION;
      value.as.fraction = {static_cast<int32_t>(numerator), static_cast<int32_t>(denominator)};
    } else if (is_instance(given, "numbers", "Real")) {
      plain(checked(PyNumber_Float(given.ptr())), value, path, depth);
    } else if (const nb::object dict = as_dict(given); dict.is_valid()) {
      structure(dict, value, path, depth);
    } else {
      refuse(path, "a meta cannot hold a " + type_name_of(given) +
                       ": convert it to a number, text, bytes, a list or a dict");
    }
  }

  static void integer(nb::handle given, cudaipc_value& value, const Path& path) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(given.ptr(), &overflow);
    if (overflow == 0) {
      value.type = std::in_range<int32_t>(number) ? CUDAIPC_VALUE_INT : CUDAIPC_VALUE_INT64;
      value.as.integer = number;
      return;
    }
    value.type = CUDAIPC_VALUE_UINT64;
    value.as.unsigned_integer = PyLong_AsUnsignedLongLong(given.ptr());
    if (PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      refuse(path, "an integer must fit 64 bits: send it as a float or as text");
    }
  }

  void counted(cudaipc_value_type type, std::string_view bytes, cudaipc_value& value,
               const Path& path) {
    value.type = type;
    value.as.text = copy(bytes, path);
    value.count = static_cast<uint32_t>(bytes.size());
  }

  std::pmr::memory_resource& memory_;
  size_t spent_ = 0;
};

}  // namespace

OutgoingMetas::OutgoingMetas(nb::handle by_name) : values_(ValueMaker(memory_).metas(by_name)) {}

}  // namespace cudaipc::python
