#include "capi/stream_description.hpp"

#include <algorithm>
#include <climits>

#include "base/limits.hpp"
#include "capi/boundary.hpp"
#include "format/meta_value.hpp"

namespace cudaipc::capi {
namespace {

static_assert(CUDAIPC_MAX_DIMENSIONS == limits::kTensorRank);

bool is_colorimetry(std::string_view text) {
  return is_word(text) && text.size() <= limits::kTextBytes &&
         text.find_first_of("_+/.") == std::string_view::npos;
}

std::string type_name(cudaipc_element_type given) {
  for (const ElementType& type : element_types()) {
    if (type.code == given.code && type.bits == given.bits && type.lanes == given.lanes) {
      return std::string(type.name);
    }
  }
  return "an unknown type";
}

}  // namespace

StreamFormat format_from(const cudaipc_publisher_options& given) {
  require(given.format != nullptr, "A publisher needs a format, a width and a height");
  require(given.framerate_numerator <= INT_MAX && given.framerate_denominator <= INT_MAX &&
              given.framerate_denominator != 0,
          "The framerate must be a fraction of two numbers below 2^31");
  std::string fields = "framerate=(fraction)" + std::to_string(given.framerate_numerator) + "/" +
                       std::to_string(given.framerate_denominator);
  const std::string_view name = given.format;
  const bool is_tensor = name == CUDAIPC_FORMAT_TENSOR;
  require(is_tensor || (given.dtype == nullptr && given.dimensions == 0),
          "Only tensors have a dtype and a shape");
  if (is_tensor || name == CUDAIPC_FORMAT_EMPTY) {
    require(given.width == 0 && given.height == 0 && given.colorimetry == nullptr,
            "Only video has a width, a height and a colorimetry");
    if (!is_tensor) return EmptyFormat{std::string(EmptyFormat::kMediaType) + ", " + fields};
    require(given.dtype != nullptr && (given.shape != nullptr || given.dimensions == 0),
            "A publisher of tensors needs a dtype and a shape");
    require(given.dimensions <= limits::kTensorRank,
            "A tensor may have 8 dimensions at most: reshape it");
    return TensorFormat(given.dtype, {given.shape, given.shape + given.dimensions}, fields);
  }
  if (given.colorimetry != nullptr) {
    require(is_colorimetry(given.colorimetry),
            "colorimetry must be as GStreamer writes it, such as bt709, sRGB or 2:4:5:1");
    fields += std::string(", colorimetry=(string)") + given.colorimetry;
  }
  return VideoFormat::make(name, given.width, given.height, fields);
}

uint64_t bytes_of_rows(const StreamFormat& format, uint64_t rows) {
  require(format.is_tensor() && !format.tensor().shape().empty(),
          "rows is only for tensors that have a first dimension: leave it out");
  const TensorFormat& tensor = format.tensor();
  if (std::cmp_greater(rows, tensor.shape()[0])) {
    throw Error(Errc::InvalidArgument, "rows must be from 0 to " +
                                           std::to_string(tensor.shape()[0]) + ", not " +
                                           std::to_string(rows));
  }
  return rows * tensor.row_bytes();
}

uint64_t bytes_of_tensor(const StreamFormat& format, const cudaipc_tensor& given) {
  const TensorFormat& wanted = format.tensor();
  require(given.dimensions <= limits::kTensorRank,
          "A tensor may have 8 dimensions at most: reshape it");
  const std::span<const int64_t> shape(given.shape, given.dimensions);
  const std::span<const int64_t> most = wanted.shape();
  const std::string type = type_name(given.type);
  if (type != wanted.element_type().name || shape.size() != most.size() ||
      (!shape.empty() && (shape[0] < 0 || shape[0] > most[0] ||
                          !std::ranges::equal(shape.subspan(1), most.subspan(1))))) {
    throw Error(Errc::InvalidArgument,
                "The stream's tensors are " + tensor_text(wanted.element_type().name, most) +
                    ", but this one is " + tensor_text(type, shape) +
                    ". Convert it: only its first dimension may differ, by being smaller.");
  }
  const uint64_t bytes = wanted.row_bytes() * (shape.empty() ? 1 : shape[0]);
  require((given.data != nullptr || bytes == 0) && given.device >= CUDAIPC_HOST,
          "The tensor needs an address, and a GPU's ordinal or CUDAIPC_HOST");
  return bytes;
}

}  // namespace cudaipc::capi
