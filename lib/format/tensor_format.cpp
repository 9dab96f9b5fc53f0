#include "format/tensor_format.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/option_checks.hpp"
#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

constexpr std::array<ElementType, 15> kElementTypes{{
    {"bool", 1},
    {"int8", 1},
    {"uint8", 1},
    {"int16", 2},
    {"uint16", 2},
    {"int32", 4},
    {"uint32", 4},
    {"int64", 8},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
}};

const ElementType& element_type_named(std::string_view name) {
  std::string known;
  for (const ElementType& type : kElementTypes) {
    if (type.name == name) return type;
    known += " " + std::string(type.name);
  }
  throw Error(Errc::InvalidArgument,
              "The element type \"" + printable(name) + "\" is not supported. Use one of:" + known);
}

// Reads "< 100, 768 >".
std::vector<uint32_t> parse_shape(std::string text) {
  const Error malformed(Errc::InvalidArgument,
                        "A tensor's dims must be an array of sizes, not " + printable(text) + ".");
  std::erase(text, ' ');
  if (!text.starts_with('<') || !text.ends_with('>')) throw Error(malformed);
  std::vector<uint32_t> shape;
  for (const char* next = text.data(); next != &text.back();) {
    const auto [end, problem] = std::from_chars(next + 1, &text.back(), shape.emplace_back());
    if (problem != std::errc{} || (*end != ',' && end != &text.back())) throw Error(malformed);
    next = end;
  }
  return shape;
}

}  // namespace

TensorFormat::TensorFormat(std::string_view element_type, std::vector<uint32_t> shape)
    : element_type_(&element_type_named(element_type)),
      shape_(std::move(shape)),
      bytes_(element_type_->bytes) {
  check_range("The number of a tensor's dimensions", std::ssize(shape_), 1, limits::kTensorRank);
  std::string sizes;
  for (const uint32_t size : shape_) {
    check_range("The size of a tensor's dimension", size, 1, limits::kFrameBytes);
    bytes_ *= size;
    if (bytes_ > limits::kFrameBytes) {
      throw Error(Errc::InvalidArgument, "A tensor is past the limit of " +
                                             byte_count_text(limits::kFrameBytes) +
                                             ". Send it in parts.");
    }
    sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  }
  caps_ = std::string(kMediaType) + ", type=(string)" + std::string(element_type_->name) +
          ", dims=(int)< " + sizes + " >, dims-order=(string)row-major";
}

TensorFormat TensorFormat::from_caps(std::string_view caps) {
  if (structure_field(caps, "dims-order").value_or("row-major") != "row-major") {
    throw Error(Errc::InvalidArgument, "A tensor's dims-order must be row-major. Transpose it.");
  }
  return {structure_field(caps, "type").value_or(""),
          parse_shape(structure_field(caps, "dims").value_or(""))};
}

}  // namespace cudaipc
