#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cudaipc {

struct ElementType {
  std::string_view name;  // As NumPy and PyTorch spell it, such as "float16".
  uint8_t bytes = 0;
};

// The element type and shape of a stream whose frames are dense, row-major arrays. It is an
// immutable value, which any thread may read.
class TensorFormat {
 public:
  static constexpr std::string_view kMediaType = "tensor/strided";

  // Both throw Errc::InvalidArgument.
  TensorFormat(std::string_view element_type, std::vector<uint32_t> shape);
  static TensorFormat from_caps(std::string_view caps);

  // "tensor/strided, type=(string)float16, dims=(int)< 100, 768 >, ..."
  [[nodiscard]] const std::string& caps() const { return caps_; }
  [[nodiscard]] const ElementType& element_type() const { return *element_type_; }
  [[nodiscard]] const std::vector<uint32_t>& shape() const { return shape_; }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  const ElementType* element_type_;
  std::vector<uint32_t> shape_;
  uint64_t bytes_;
  std::string caps_;
};

}  // namespace cudaipc
