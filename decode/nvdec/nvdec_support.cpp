#include "nvdec/nvdec_support.hpp"

#include <algorithm>

#include "base/round.hpp"

namespace cudaipc::decode {

std::string NvdecSupport::why_not(const Track& track, const PictureFormat& picture) {
  if (nvcuvid() == nullptr) {
    return "the driver's libnvcuvid.so.1 cannot be loaded; a container needs the video capability";
  }
  if (track.file.is_folder) return "it is a folder of pictures";
  if (track.codec_id() == AV_CODEC_ID_MPEG4) {
    return "NVDEC's MPEG-4 pictures drift from FFmpeg's within a GOP";
  }
  if (track.needs_side_data) return "its alpha channel is wanted";
  if (track.first_regular_packet >= track.packets.size()) return "its packets are irregular";
  if (picture.pixel_format == AV_PIX_FMT_NONE) return "its headers are damaged";
  const auto kind = NvdecKind::of(track.codec_id(), picture);
  const CUVIDDECODECAPS caps = kind ? capabilities(*kind) : CUVIDDECODECAPS{};
  if (!kind || caps.bIsSupported == 0 ||
      (caps.nOutputFormatMask >> kind->surface_format() & 1) == 0) {
    return "NVDEC does not take " + track.description.codec + " in " + picture.pixels().name;
  }
  const auto width = static_cast<unsigned>(picture.width);
  const auto height = static_cast<unsigned>(picture.height);
  if (width < caps.nMinWidth || height < caps.nMinHeight || width > caps.nMaxWidth ||
      height > caps.nMaxHeight ||
      round_up(width, 16U) * round_up(height, 16U) / 256 > caps.nMaxMBCount) {
    return "NVDEC does not take " + track.description.codec + " at " + std::to_string(width) + "x" +
           std::to_string(height);
  }
  // It gives wrong pixels for such MPEG-2, so the other old codecs are not trusted either.
  const bool is_recent = track.has_nal_units() || kind->codec == cudaVideoCodec_VP9 ||
                         kind->codec == cudaVideoCodec_AV1;
  if (!is_recent && (width % 2 != 0 || height % 2 != 0)) {
    return "NVDEC is not trusted with " + track.description.codec + " of an odd size";
  }
  const std::string_view wanted = track.wanted_pixel_format(picture);
  if (wanted.empty() || wanted == kind->pixel_format()) return {};
  return "NVDEC gives " + std::string(kind->pixel_format()) + ", not " + std::string(wanted);
}

unsigned NvdecSupport::engines() {
  return nvcuvid() != nullptr ? std::max<unsigned>(capabilities({}).nNumNVDECs, 1) : 1;
}

CUVIDDECODECAPS NvdecSupport::capabilities(const NvdecKind& kind) {
  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find(kind); found != known_.end()) return found->second;
  CUVIDDECODECAPS caps{};
  caps.eCodecType = kind.codec;
  caps.eChromaFormat = kind.chroma;
  caps.nBitDepthMinus8 = kind.depth - 8;
  const Gpu::Scope scope(*gpu_);
  if (nvcuvid()->cuvidGetDecoderCaps(&caps) != CUDA_SUCCESS) caps = {};
  return known_[kind] = caps;
}

}  // namespace cudaipc::decode
