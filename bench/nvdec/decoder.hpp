#pragma once

#include <ffnvcodec/dynlink_loader.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace cudaipc::bench {

// The driver's two libraries and the first GPU's primary context. main() owns it, and any thread
// may call it. Its constructor throws where there is no NVDEC.
class Driver {
 public:
  Driver();

  const CudaFunctions& cuda() const { return *cuda_; }
  const CuvidFunctions& cuvid() const { return *cuvid_; }

  // A thread calls this once, before anything else.
  void enter() const;
  int count_engines(cudaVideoCodec codec) const;
  void check(CUresult result, const char* call) const;

 private:
  std::shared_ptr<CudaFunctions> cuda_;
  std::shared_ptr<CuvidFunctions> cuvid_;
  std::shared_ptr<void> context_;
};

// One frame in Annex B form, and its place in the order of display.
struct Packet {
  std::vector<unsigned char> bytes;
  int64_t frame = 0;
};

// The packets to feed, from a keyframe on, and the frames to copy out, in rising order.
struct Job {
  std::vector<const Packet*> packets;
  std::vector<int64_t> frames;
};

// One NVDEC session for 8-bit 4:2:0 pictures of one size. One thread calls it at a time.
class Decoder {
 public:
  Decoder(const Driver& driver, cudaVideoCodec codec);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // Calls `on_frame`, if there is one, as each frame has been copied out. It throws unless exactly
  // the job's frames came.
  void run(const Job& job, const std::function<void()>& on_frame = {});

  // A row of luma of the frame that was copied out last.
  std::vector<unsigned char> read_row(unsigned row) const;

 private:
  template <typename Argument, int (Decoder::*Method)(Argument*)>
  static int CUDAAPI callback(void* self, Argument* argument) noexcept;

  int on_sequence(CUVIDEOFORMAT* format);
  int on_picture(CUVIDPICPARAMS* picture);
  int on_display(CUVIDPARSERDISPINFO* picture);
  void parse(CUVIDSOURCEDATAPACKET packet);

  const Driver& driver_;
  unsigned width_ = 0;
  unsigned height_ = 0;
  int surfaces_ = 0;
  CUdeviceptr output_ = 0;
  std::span<const int64_t> wanted_;
  std::function<void()> on_frame_;
  std::exception_ptr failure_;
  // Each destroys what it holds. The parser goes first, since it calls the decoder.
  std::shared_ptr<void> stream_;
  std::shared_ptr<void> output_owner_;
  std::shared_ptr<void> decoder_;
  std::shared_ptr<void> parser_;
};

}  // namespace cudaipc::bench
