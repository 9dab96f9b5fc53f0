#include "nvdec/nvcuvid.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "base/log.hpp"
#include "base/process.hpp"

namespace cudaipc::decode {
namespace {

std::optional<Nvcuvid> load() {
  // Never closed: its threads run for as long as the process does.
  void* library = dlopen("libnvcuvid.so.1", RTLD_NOW | RTLD_LOCAL);
  Nvcuvid calls;
  bool is_complete = library != nullptr;
#define CUDAIPC_RESOLVE(name)                                                      \
  if (is_complete) calls.name = reinterpret_cast<t##name*>(dlsym(library, #name)); \
  is_complete = calls.name != nullptr;
  CUDAIPC_NVCUVID_CALLS(CUDAIPC_RESOLVE)
#undef CUDAIPC_RESOLVE
  if (!is_complete) {
    CUDAIPC_LOG(Decode, Info, std::string("NVDEC cannot be used: ") + dlerror());
    return std::nullopt;
  }
  pause_helpers_at_exit();
  return calls;
}

// clang-format off
constexpr auto kCodecs = std::to_array<std::pair<AVCodecID, cudaVideoCodec>>({
    {AV_CODEC_ID_H264, cudaVideoCodec_H264},        {AV_CODEC_ID_HEVC, cudaVideoCodec_HEVC},
    {AV_CODEC_ID_VP9, cudaVideoCodec_VP9},          {AV_CODEC_ID_AV1, cudaVideoCodec_AV1},
    {AV_CODEC_ID_VP8, cudaVideoCodec_VP8},          {AV_CODEC_ID_MPEG1VIDEO, cudaVideoCodec_MPEG1},
    {AV_CODEC_ID_MPEG2VIDEO, cudaVideoCodec_MPEG2}, {AV_CODEC_ID_MJPEG, cudaVideoCodec_JPEG}});
// clang-format on

}  // namespace

const Nvcuvid* nvcuvid() {
  static const std::optional<Nvcuvid> calls = load();
  return calls ? &*calls : nullptr;
}

std::optional<NvdecKind> NvdecKind::of(AVCodecID codec, const PictureFormat& picture) {
  const auto found = std::ranges::find(kCodecs, codec, &decltype(kCodecs)::value_type::first);
  if (found == kCodecs.end()) return std::nullopt;
  switch (picture.pixel_format) {
    case AV_PIX_FMT_YUV420P:
    case AV_PIX_FMT_YUV420P10LE:
    case AV_PIX_FMT_YUV420P12LE:
    case AV_PIX_FMT_YUV444P:
    case AV_PIX_FMT_YUV444P10LE:
    case AV_PIX_FMT_YUV444P12LE:
      return NvdecKind{found->second,
                       picture.pixels().log2_chroma_w == 0 ? cudaVideoChromaFormat_444
                                                           : cudaVideoChromaFormat_420,
                       static_cast<unsigned>(picture.pixels().comp[0].depth)};
    default:
      return std::nullopt;
  }
}

cudaVideoSurfaceFormat NvdecKind::surface_format() const {
  if (chroma == cudaVideoChromaFormat_444) {
    return depth > 8 ? cudaVideoSurfaceFormat_YUV444_16Bit : cudaVideoSurfaceFormat_YUV444;
  }
  return depth > 8 ? cudaVideoSurfaceFormat_P016 : cudaVideoSurfaceFormat_NV12;
}

std::string_view NvdecKind::pixel_format() const {
  if (chroma == cudaVideoChromaFormat_444) return depth > 8 ? "Y444_16LE" : "Y444";
  return depth == 8 ? "NV12" : depth == 10 ? "P010_10LE" : "P012_LE";
}

}  // namespace cudaipc::decode
