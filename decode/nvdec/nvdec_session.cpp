#include "nvdec/nvdec_session.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/round.hpp"
#include "cuda/driver.hpp"

namespace cudaipc::decode {
namespace {

// Beyond the codec's needs, so that the engine can go on while a picture waits to be mapped.
constexpr unsigned kSpareSurfaces = 4;
// Enough for most streams, so that one session serves them in turn.
constexpr unsigned kUsualSurfaces = 10;
constexpr unsigned kMostSurfaces = 32;

unsigned surfaces_for(const CUVIDEOFORMAT& format) {
  return std::min(format.min_num_decode_surfaces + kSpareSurfaces, kMostSurfaces);
}

uint64_t session_bytes(const NvdecKind& kind, unsigned width, unsigned height, unsigned surfaces) {
  constexpr uint64_t kFixedBytes = 12 << 20;
  const uint64_t samples =
      uint64_t{width} * height * (kind.chroma == cudaVideoChromaFormat_444 ? 6 : 3) / 2;
  return kFixedBytes + samples * (kind.depth > 8 ? 2 : 1) * (surfaces + 1);
}

// The whole coded picture is put out and cropped afterwards, so that nothing is ever scaled.
template <typename Info>
void set_size(Info& info, unsigned width, unsigned height) {
  info.ulWidth = info.ulTargetWidth = width;
  info.ulHeight = info.ulTargetHeight = height;
  info.display_area.right = static_cast<short>(width);
  info.display_area.bottom = static_cast<short>(height);
}

}  // namespace

NvdecSession::NvdecSession(std::shared_ptr<Gpu> gpu, const NvdecKind& kind,
                           const CUVIDEOFORMAT& format)
    : gpu_(std::move(gpu)),
      kind_(kind),
      most_width_(round_up(format.coded_width, 2U)),
      most_height_(round_up(format.coded_height, 2U)),
      surfaces_(std::max(surfaces_for(format), kUsualSurfaces)),
      bytes_(session_bytes(kind, most_width_, most_height_, surfaces_)),
      width_(most_width_),
      height_(most_height_) {
  CUVIDDECODECREATEINFO info{};
  set_size(info, width_, height_);
  info.ulMaxWidth = most_width_;
  info.ulMaxHeight = most_height_;
  info.CodecType = kind.codec;
  info.ChromaFormat = kind.chroma;
  info.bitDepthMinus8 = kind.depth - 8;
  info.OutputFormat = kind.surface_format();
  info.DeinterlaceMode = cudaVideoDeinterlaceMode_Weave;
  info.ulCreationFlags = cudaVideoCreate_PreferCUVID;
  info.ulNumDecodeSurfaces = surfaces_;
  info.ulNumOutputSurfaces = 1;
  check_cuda(nvcuvid()->cuvidCreateDecoder(&decoder_, &info), "cuvidCreateDecoder");
  CUDAIPC_LOG(Decode, Debug,
              "Made an NVDEC decoder of " + std::to_string(width_) + "x" + std::to_string(height_) +
                  " with " + std::to_string(surfaces_) + " surfaces.");
}

NvdecSession::~NvdecSession() {
  if (const Gpu::Scope scope(*gpu_, std::nothrow); scope) nvcuvid()->cuvidDestroyDecoder(decoder_);
}

uint64_t NvdecSession::bytes_for(const NvdecKind& kind, unsigned width, unsigned height) {
  return session_bytes(kind, width, height, kUsualSurfaces);
}

bool NvdecSession::has_room_for(unsigned width, unsigned height) const {
  // Only these two codecs may be given another size from outside the stream.
  return (kind_.codec == cudaVideoCodec_H264 || kind_.codec == cudaVideoCodec_HEVC) &&
         width <= most_width_ && height <= most_height_;
}

bool NvdecSession::adapt_to(const CUVIDEOFORMAT& format) {
  const unsigned width = round_up(format.coded_width, 2U);
  const unsigned height = round_up(format.coded_height, 2U);
  if (surfaces_for(format) > surfaces_ + kSpareSurfaces / 2) return false;
  if (width == width_ && height == height_) return true;
  if (!has_room_for(width, height)) return false;
  CUVIDRECONFIGUREDECODERINFO info{};
  set_size(info, width, height);
  info.ulNumDecodeSurfaces = surfaces_;
  if (nvcuvid()->cuvidReconfigureDecoder(decoder_, &info) != CUDA_SUCCESS) return false;
  width_ = width;
  height_ = height;
  return true;
}

void NvdecSession::decode(CUVIDPICPARAMS& picture) {
  check_cuda(nvcuvid()->cuvidDecodePicture(decoder_, &picture), "cuvidDecodePicture");
}

NvdecSession::Status NvdecSession::status(int surface) {
  CUVIDGETDECODESTATUS found{};
  const CUresult result = nvcuvid()->cuvidGetDecodeStatus(decoder_, surface, &found);
  // Some GPUs and codecs have no such report.
  if (result == CUDA_ERROR_NOT_SUPPORTED) return Status::Whole;
  check_cuda(result, "cuvidGetDecodeStatus");
  if (found.decodeStatus == cuvidDecodeStatus_InProgress) return Status::Decoding;
  return found.decodeStatus >= cuvidDecodeStatus_Error ? Status::Damaged : Status::Whole;
}

void NvdecSession::map(int surface, int left, int top, CUstream stream,
                       const std::function<void(const Picture&)>& use) {
  CUVIDPROCPARAMS parameters{};
  parameters.progressive_frame = 1;
  parameters.output_stream = stream;
  unsigned long long address = 0;
  unsigned pitch = 0;
  check_cuda(nvcuvid()->cuvidMapVideoFrame64(decoder_, surface, &address, &pitch, &parameters),
             "cuvidMapVideoFrame");
  const auto unmap = [this](const unsigned long long* mapped) {
    nvcuvid()->cuvidUnmapVideoFrame64(decoder_, *mapped);
  };
  const std::unique_ptr<const unsigned long long, decltype(unmap)> mapping(&address, unmap);

  const bool is_full = kind_.chroma == cudaVideoChromaFormat_444;
  const uint64_t indent = uint64_t{1} * left * (kind_.depth > 8 ? 2 : 1);
  Picture picture{device_address(address), true, {}};
  for (unsigned plane = 0; plane < (is_full ? 3 : 2); ++plane) {
    const uint64_t row = uint64_t{plane} * height_ + (plane == 0 || is_full ? top : top / 2);
    picture.layout.offset.at(plane) = row * pitch + indent;
    picture.layout.stride.at(plane) = pitch;
  }
  use(picture);
}

}  // namespace cudaipc::decode
