#include "format/tensor_format.hpp"

#include <array>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/option_checks.hpp"
#include "format/caps_text.hpp"
#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

// All of DLPack's types that take whole bytes.
// clang-format off
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"bool", 6, 8},
    {"int8", 0, 8},  {"int16", 0, 16},  {"int32", 0, 32},  {"int64", 0, 64},
    {"uint8", 1, 8}, {"uint16", 1, 16}, {"uint32", 1, 32}, {"uint64", 1, 64},
    {"float16", 2, 16},   {"float32", 2, 32},   {"float64", 2, 64},   {"bfloat16", 4, 16},
    {"complex32", 5, 32}, {"complex64", 5, 64}, {"complex128", 5, 128},
    {"float8_e3m4", 7, 8},      {"float8_e4m3", 8, 8},      {"float8_e4m3b11fnuz", 9, 8},
    {"float8_e4m3fn", 10, 8},   {"float8_e4m3fnuz", 11, 8}, {"float8_e5m2", 12, 8},
    {"float8_e5m2fnuz", 13, 8}, {"float8_e8m0fnu", 14, 8},  {"float4_e2m1fn_x2", 17, 4, 2},
});
// clang-format on

const ElementType& element_type_named(std::string_view name) {
  std::string known;
  for (const ElementType& type : kElementTypes) {
    if (type.name == name) return type;
    known += " " + std::string(type.name);
  }
  throw Error(Errc::InvalidArgument,
              "The element type \"" + printable(name) + "\" is not supported. Use one of:" + known);
}

std::string joined(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return text;
}

// Reads "< 100, 768 >", whose items may name their type.
std::vector<int64_t> parse_shape(const std::string& text) {
  MetaArena arena;
  const std::string structure = "tensor, dims=(int)" + text + ";";
  const auto parsed = parse_structure_text(structure, arena);
  const MetaValue* dims = parsed ? parsed->field("dims") : nullptr;
  if (dims == nullptr || dims->type != MetaType::Array ||
      !std::ranges::all_of(dims->items(), &MetaValue::is_integer)) {
    throw Error(Errc::InvalidArgument,
                "A tensor's dims must be an array of sizes, not \"" + printable(text) + "\".");
  }
  std::vector<int64_t> shape(dims->count);
  std::ranges::transform(dims->items(), shape.begin(),
                         [](const MetaValue& size) { return size.integer; });
  return shape;
}

}  // namespace

std::span<const ElementType> element_types() {
  return kElementTypes;
}

TensorFormat::TensorFormat(std::string_view element_type, std::vector<int64_t> shape,
                           std::string_view more_fields)
    : element_type_(&element_type_named(element_type)),
      shape_(std::move(shape)),
      bytes_(element_type_->bytes()) {
  check_range("The number of a tensor's dimensions", std::ssize(shape_), 0, limits::kTensorRank);
  for (const int64_t size : shape_) {
    check_range("The size of a tensor's dimension", size, 1, limits::kFrameBytes);
    bytes_ *= size;
    if (bytes_ > limits::kFrameBytes) {
      throw Error(Errc::InvalidArgument, "A tensor is past the limit of " +
                                             byte_count_text(limits::kFrameBytes) +
                                             ". Send it in parts.");
    }
  }
  caps_ = std::string(kMediaType) + ", type=(string)" + std::string(element_type_->name) +
          ", dims=(int)< " + joined(shape_) + " >, dims-order=(string)row-major" +
          (more_fields.empty() ? "" : ", ") + std::string(more_fields);
}

TensorFormat TensorFormat::from_caps(std::string_view caps) {
  std::string plain = plain_caps(caps);
  if (structure_field(plain, "dims-order").value_or("row-major") != "row-major") {
    throw Error(Errc::InvalidArgument, "A tensor's dims-order must be row-major. Transpose it.");
  }
  TensorFormat format(structure_field(plain, "type").value_or(""),
                      parse_shape(structure_field(plain, "dims").value_or("")));
  format.caps_ = std::move(plain);
  return format;
}

std::string tensor_text(std::string_view element_type, std::span<const int64_t> shape) {
  return std::string(element_type) + " with shape (" + joined(shape) + ")";
}

}  // namespace cudaipc
