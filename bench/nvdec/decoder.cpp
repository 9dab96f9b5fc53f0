#include "decoder.hpp"

#include <stdexcept>
#include <string>
#include <utility>

namespace cudaipc::bench {
namespace {

// The parser shows a picture this many pictures late, so the engine works while one is copied out.
constexpr unsigned kDisplayDelay = 2;
// The delayed pictures and the one that is being copied need surfaces beyond the stream's own.
constexpr int kExtraSurfaces = kDisplayDelay + 1;

template <typename Functions>
std::shared_ptr<Functions> load(int (*open)(Functions**, void*), void (*close)(Functions**),
                                const std::string& library) {
  Functions* functions = nullptr;
  if (open(&functions, nullptr) != 0)
    throw std::runtime_error(library + " is missing, or lacks a function");
  return {functions, [close](Functions* loaded) { close(&loaded); }};
}

}  // namespace

Driver::Driver()
    : cuda_(load(cuda_load_functions, cuda_free_functions, "libcuda")),
      cuvid_(load(cuvid_load_functions, cuvid_free_functions, "libnvcuvid")) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuda_->cuInit(0), "cuInit");
  check(cuda_->cuDeviceGet(&device, 0), "cuDeviceGet");
  check(cuda_->cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
  context_ = {context, [cuda = cuda_, device](void*) { cuda->cuDevicePrimaryCtxRelease(device); }};
  enter();
  count_engines(cudaVideoCodec_H264);
}

void Driver::enter() const {
  check(cuda_->cuCtxPushCurrent(static_cast<CUcontext>(context_.get())), "cuCtxPushCurrent");
}

int Driver::count_engines(cudaVideoCodec codec) const {
  CUVIDDECODECAPS caps{};
  caps.eCodecType = codec;
  caps.eChromaFormat = cudaVideoChromaFormat_420;
  if (cuvid_->cuvidGetDecoderCaps == nullptr) throw std::runtime_error("the driver is too old");
  check(cuvid_->cuvidGetDecoderCaps(&caps), "cuvidGetDecoderCaps");
  if (caps.bIsSupported == 0 || caps.nNumNVDECs == 0)
    throw std::runtime_error("the driver reports no engine for the codec");
  return caps.nNumNVDECs;
}

void Driver::check(CUresult result, const char* call) const {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuda_->cuGetErrorName(result, &name);
  throw std::runtime_error(std::string(call) + " failed with " +
                           (name != nullptr ? name : std::to_string(result)));
}

// An exception must not pass through the driver, so parse() throws it again.
template <typename Argument, int (Decoder::*Method)(Argument*)>
int CUDAAPI Decoder::callback(void* self, Argument* argument) noexcept {
  auto* decoder = static_cast<Decoder*>(self);
  try {
    return (decoder->*Method)(argument);
  } catch (...) {
    if (!decoder->failure_) decoder->failure_ = std::current_exception();
    return 0;
  }
}

Decoder::Decoder(const Driver& driver, cudaVideoCodec codec) : driver_(driver) {
  CUstream stream = nullptr;
  driver.check(driver.cuda().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  stream_ = {stream, driver.cuda().cuStreamDestroy};

  CUVIDPARSERPARAMS parameters{};
  parameters.CodecType = codec;
  parameters.ulMaxNumDecodeSurfaces = 1;  // What on_sequence() returns replaces this.
  parameters.ulMaxDisplayDelay = kDisplayDelay;
  parameters.pUserData = this;
  parameters.pfnSequenceCallback = callback<CUVIDEOFORMAT, &Decoder::on_sequence>;
  parameters.pfnDecodePicture = callback<CUVIDPICPARAMS, &Decoder::on_picture>;
  parameters.pfnDisplayPicture = callback<CUVIDPARSERDISPINFO, &Decoder::on_display>;
  CUvideoparser parser = nullptr;
  driver.check(driver.cuvid().cuvidCreateVideoParser(&parser, &parameters),
               "cuvidCreateVideoParser");
  parser_ = {parser, driver.cuvid().cuvidDestroyVideoParser};
}

void Decoder::run(const Job& job, const std::function<void()>& on_frame) {
  wanted_ = job.frames;
  on_frame_ = on_frame;
  for (const Packet* packet : job.packets) {
    parse({.flags = CUVID_PKT_TIMESTAMP | CUVID_PKT_ENDOFPICTURE,
           .payload_size = static_cast<tcu_ulong>(packet->bytes.size()),
           .payload = packet->bytes.data(),
           .timestamp = packet->frame});
  }
  // This shows the pictures that are held back, and lets the next job start at any keyframe.
  parse({.flags = CUVID_PKT_ENDOFSTREAM, .payload_size = 0, .payload = nullptr, .timestamp = 0});
  if (!wanted_.empty())
    throw std::runtime_error("frame " + std::to_string(wanted_.front()) + " did not come");
}

std::vector<unsigned char> Decoder::read_row(unsigned row) const {
  std::vector<unsigned char> levels(width_);
  const CUdeviceptr start = output_ + (CUdeviceptr{row} * width_);
  driver_.check(driver_.cuda().cuMemcpyDtoH(levels.data(), start, width_), "cuMemcpyDtoH");
  return levels;
}

void Decoder::parse(CUVIDSOURCEDATAPACKET packet) {
  const CUresult result = driver_.cuvid().cuvidParseVideoData(parser_.get(), &packet);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  driver_.check(result, "cuvidParseVideoData");
}

// The parser announces the sequence again after a flush. The session is made only once.
int Decoder::on_sequence(CUVIDEOFORMAT* format) {
  if (decoder_) return surfaces_;
  width_ = format->coded_width;
  height_ = format->coded_height;
  surfaces_ = format->min_num_decode_surfaces + kExtraSurfaces;

  const CudaFunctions& cuda = driver_.cuda();
  driver_.check(cuda.cuMemAlloc(&output_, size_t{width_} * height_ * 3 / 2), "cuMemAlloc");
  output_owner_ = {nullptr, [&cuda, output = output_](void*) { cuda.cuMemFree(output); }};

  // The output has the coded size, so that mapping neither crops nor scales.
  CUVIDDECODECREATEINFO info{};
  info.CodecType = format->codec;
  info.ChromaFormat = format->chroma_format;
  info.OutputFormat = cudaVideoSurfaceFormat_NV12;
  info.DeinterlaceMode = cudaVideoDeinterlaceMode_Weave;
  info.ulCreationFlags = cudaVideoCreate_PreferCUVID;
  info.ulWidth = info.ulMaxWidth = info.ulTargetWidth = width_;
  info.ulHeight = info.ulMaxHeight = info.ulTargetHeight = height_;
  info.ulNumDecodeSurfaces = surfaces_;
  info.ulNumOutputSurfaces = 1;
  CUvideodecoder decoder = nullptr;
  driver_.check(driver_.cuvid().cuvidCreateDecoder(&decoder, &info), "cuvidCreateDecoder");
  decoder_ = {decoder, driver_.cuvid().cuvidDestroyDecoder};
  return surfaces_;
}

int Decoder::on_picture(CUVIDPICPARAMS* picture) {
  driver_.check(driver_.cuvid().cuvidDecodePicture(decoder_.get(), picture), "cuvidDecodePicture");
  return 1;
}

int Decoder::on_display(CUVIDPARSERDISPINFO* picture) {
  if (picture == nullptr || wanted_.empty() || picture->timestamp != wanted_.front()) return 1;
  auto* const stream = static_cast<CUstream>(stream_.get());

  CUVIDPROCPARAMS processing{};
  processing.progressive_frame = 1;
  processing.output_stream = stream;
  unsigned long long surface = 0;
  unsigned pitch = 0;
  driver_.check(driver_.cuvid().cuvidMapVideoFrame(decoder_.get(), picture->picture_index, &surface,
                                                   &pitch, &processing),
                "cuvidMapVideoFrame");

  // Chroma follows luma at the same pitch, so one copy takes both.
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = surface;
  copy.srcPitch = pitch;
  copy.dstDevice = output_;
  copy.dstPitch = copy.WidthInBytes = width_;
  copy.Height = size_t{height_} * 3 / 2;
  const CUresult queued = driver_.cuda().cuMemcpy2DAsync(&copy, stream);
  const CUresult copied = driver_.cuda().cuStreamSynchronize(stream);
  const CUresult unmapped = driver_.cuvid().cuvidUnmapVideoFrame(decoder_.get(), surface);
  driver_.check(queued, "cuMemcpy2DAsync");
  driver_.check(copied, "cuStreamSynchronize");
  driver_.check(unmapped, "cuvidUnmapVideoFrame");

  wanted_ = wanted_.subspan(1);
  if (on_frame_) on_frame_();
  return 1;
}

}  // namespace cudaipc::bench
