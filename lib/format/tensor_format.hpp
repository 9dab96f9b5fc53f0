#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/export.hpp"

namespace cudaipc {

struct ElementType {
  std::string_view name;  // As NumPy and PyTorch spell it, such as "float16". A NUL follows it.
  uint8_t code = 0;       // This and the next two are DLPack's.
  uint8_t bits = 0;
  uint16_t lanes = 1;

  [[nodiscard]] constexpr uint32_t bytes() const { return uint32_t{bits} * lanes / 8; }
};

CUDAIPC_EXPORT std::span<const ElementType> element_types();

// The element type and shape of a stream whose frames are dense, row-major arrays. A frame may have
// fewer rows, which are the entries of the first dimension. It is an immutable value, which any
// thread may read.
class CUDAIPC_EXPORT TensorFormat {
 public:
  static constexpr std::string_view kMediaType = "tensor/strided";

  // Both throw Errc::InvalidArgument. `more_fields` is caps text such as "framerate=30/1".
  TensorFormat(std::string_view element_type, std::vector<int64_t> shape,
               std::string_view more_fields = {});
  static TensorFormat from_caps(std::string_view caps);

  // "tensor/strided, type=(string)float16, dims=(int)< 100, 768 >, ..."
  [[nodiscard]] const std::string& caps() const { return caps_; }
  [[nodiscard]] const ElementType& element_type() const { return *element_type_; }
  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  // Of a frame that has all rows.
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  // A scalar is one row.
  [[nodiscard]] uint64_t row_bytes() const { return shape_.empty() ? bytes_ : bytes_ / shape_[0]; }
  // Whether a frame may have this size.
  [[nodiscard]] bool allows(uint64_t size) const {
    return size == bytes_ || (!shape_.empty() && size < bytes_ && size % row_bytes() == 0);
  }

 private:
  const ElementType* element_type_;
  std::vector<int64_t> shape_;
  uint64_t bytes_;
  std::string caps_;
};

// "float16 with shape (100, 768)"
CUDAIPC_EXPORT std::string tensor_text(std::string_view element_type,
                                       std::span<const int64_t> shape);

}  // namespace cudaipc
