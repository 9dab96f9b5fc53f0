#pragma once

#include <cuda.h>
// It needs cuda.h first, and a type that its own copy of that header would have declared.
using tcu_ulong = unsigned long;
#include <ffnvcodec/dynlink_nvcuvid.h>

#include <optional>
#include <string_view>

#include "track/track.hpp"

namespace cudaipc::decode {

#define CUDAIPC_NVCUVID_CALLS(X) \
  X(cuvidGetDecoderCaps)         \
  X(cuvidCreateDecoder)          \
  X(cuvidDestroyDecoder)         \
  X(cuvidReconfigureDecoder)     \
  X(cuvidDecodePicture)          \
  X(cuvidGetDecodeStatus)        \
  X(cuvidMapVideoFrame64)        \
  X(cuvidUnmapVideoFrame64)      \
  X(cuvidCreateVideoParser)      \
  X(cuvidParseVideoData)         \
  X(cuvidDestroyVideoParser)

// The functions of libnvcuvid.so.1.
struct Nvcuvid {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name that is declared.
#define CUDAIPC_DECLARE(name) t##name* name = nullptr;
  CUDAIPC_NVCUVID_CALLS(CUDAIPC_DECLARE)
#undef CUDAIPC_DECLARE
};

// Loads the library on first use. Null if it is missing, or lacks one of those functions.
const Nvcuvid* nvcuvid();

// A kind of picture in NVDEC's terms. One decoder serves all sizes of a kind, up to its largest.
struct NvdecKind {
  // Nothing for what NVDEC does not decode on any GPU, or not as FFmpeg does.
  static std::optional<NvdecKind> of(AVCodecID codec, const PictureFormat& picture);

  auto operator<=>(const NvdecKind&) const = default;

  [[nodiscard]] cudaVideoSurfaceFormat surface_format() const;
  // The name of the same among our pixel formats.
  [[nodiscard]] std::string_view pixel_format() const;

  cudaVideoCodec codec = cudaVideoCodec_H264;
  cudaVideoChromaFormat chroma = cudaVideoChromaFormat_420;
  unsigned depth = 8;
};

}  // namespace cudaipc::decode
