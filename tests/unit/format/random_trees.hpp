// Random trees, and a way to compare them.
#pragma once

#include <bit>
#include <cmath>
#include <string>

#include "format/meta_value.hpp"
#include "support.hpp"

namespace cudaipc::test {

// Every detail of a tree, written without the code under test.
inline std::string dump(const MetaValue& value) {
  std::string text = std::string(value.key != nullptr ? value.key : "") + '=' +
                     std::to_string(static_cast<int>(value.type)) + ':' +
                     (value.name != nullptr ? value.name : "-") + '(';
  if (value.has_items()) {
    for (const MetaValue& item : value.items()) text += dump(item);
  } else if (value.type >= MetaType::String) {
    text += value.text();
  } else {
    text += std::to_string(value.unsigned_integer);
  }
  return text + ')';
}

// Makes structures that a publisher accepts, in its own memory. One test owns it.
class TreeMaker {
 public:
  // GStreamer's own parser cannot be asked about every tree: it refuses an array of mixed types.
  TreeMaker(uint64_t seed, bool mixed_arrays) : dice_(seed), mixed_arrays_(mixed_arrays) {}

  MetaValue structure(unsigned depth = 0) {
    constexpr std::array kKeys{"x", "parent-id", "a", "B_c+d/e:f.g-9", "score", "params"};
    const std::span<MetaValue> fields = arena_.values(dice_.below(kKeys.size() + 1));
    for (size_t i = 0; i < fields.size(); ++i)
      fields[i] = value(type(depth), depth + 1).as(kKeys[i]);
    return MetaValue::of_structure(dice_.below(2) == 0 ? "detection" : "Results", fields);
  }

 private:
  MetaType type(unsigned depth) { return static_cast<MetaType>(dice_.below(depth < 3 ? 15 : 11)); }

  uint64_t bits() { return dice_.below(4) == 0 ? 0 : dice_.below(UINT64_MAX) >> dice_.below(64); }
  uint64_t signed_bits() { return dice_.below(2) == 0 ? bits() : ~bits(); }

  double real() {
    constexpr std::array kCorners{0.0, -0.0, 0.1, 2.0, 1e-4, 1e-5, 1e16, 1e15, HUGE_VAL};
    const auto any = std::bit_cast<double>(dice_.below(UINT64_MAX));
    return std::isnormal(any) && dice_.below(2) == 0 ? any : kCorners[dice_.below(kCorners.size())];
  }

  std::string_view text() {
    constexpr std::array kParts{"dog", "NULL", " ",    "\"", "\\", "\\101",      ",", ";",
                                "=",   "([{<", ">}])", "\n", "é",  "\U0001f600", "1", "true"};
    std::string made;
    for (uint64_t count = dice_.below(5); count > 0; --count)
      made += kParts[dice_.below(kParts.size())];
    return {arena_.copy(made), made.size()};
  }

  MetaValue collection(MetaType kind, unsigned depth) {
    const std::span<MetaValue> items = arena_.values(dice_.below(4));
    MetaType item_type = MetaType::Null;
    for (MetaValue& item : items) {
      if (mixed_arrays_) item_type = MetaType::Null;
      while (item_type == MetaType::Null || (!mixed_arrays_ && item_type > MetaType::Structure)) {
        item_type = type(depth);
      }
      item = value(item_type, depth + 1);
    }
    return MetaValue::of_items(kind, items);
  }

  MetaValue value(MetaType kind, unsigned depth) {
    switch (kind) {
      case MetaType::Null:
        return {};
      case MetaType::Boolean:
        return MetaValue::of_boolean(dice_.below(2) == 0);
      case MetaType::Int:
        return MetaValue::of_int(static_cast<int32_t>(signed_bits()));
      case MetaType::UInt:
        return MetaValue::of_uint(static_cast<uint32_t>(signed_bits()));
      case MetaType::Int64:
      case MetaType::UInt64:
        return MetaValue::of_integer(kind, static_cast<int64_t>(signed_bits()));
      case MetaType::Float:
        return MetaValue::of_real(kind, static_cast<float>(bits()) / 7);
      case MetaType::Double:
        return MetaValue::of_real(kind, real());
      case MetaType::Fraction:  // In lowest terms, as GStreamer keeps them.
        return MetaValue::of_fraction({static_cast<int32_t>(dice_.below(99)) * 2 - 99, 1024});
      case MetaType::String:
        return MetaValue::of_string(text());
      case MetaType::Buffer:
        return MetaValue::of_buffer(std::as_bytes(std::span(text())));
      case MetaType::Structure:
        return structure(depth);
      case MetaType::Range: {
        const auto low = static_cast<int32_t>(dice_.below(200)) - 100;
        const std::array ends{MetaValue::of_int(low), MetaValue::of_int(low + 5)};
        return MetaValue::of_items(kind, arena_.copy(ends));
      }
      default:
        return collection(kind, depth);
    }
  }

  Dice dice_;
  bool mixed_arrays_;
  MetaArena arena_;
};

}  // namespace cudaipc::test
