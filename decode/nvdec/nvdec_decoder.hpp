#pragma once

#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <optional>

#include "nvdec/nvdec_session.hpp"
#include "schedule/decoder.hpp"
#include "schedule/stream.hpp"
#include "track/packet_reader.hpp"

namespace cudaipc::decode {

// Decodes on NVDEC, through the driver's parser. It takes pictures in the order of decoding and not
// of display, so it never has to flush, and can go on from where it stands. Whatever it doubts, it
// leaves in the run for the CPU. Decoder says who owns and calls it.
class NvdecDecoder final : public Decoder {
 public:
  explicit NvdecDecoder(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)), stream_(gpu_) {}

  static uint64_t bytes_for(const Run& run);

  [[nodiscard]] Fit fit(const Run& run) const override;
  void decode(Run& run, unsigned runs_at_once) override;
  [[nodiscard]] uint64_t bytes() const override { return session_ ? session_->bytes() : 0; }

 private:
  struct DestroyParser {
    void operator()(void* parser) const { nvcuvid()->cuvidDestroyVideoParser(parser); }
  };
  // Stands for a picture that lacks its references, which is fed only for its headers' sake.
  static constexpr uint32_t kLeadingPacket = kNoPacket - 1;

  // A picture that the engine has been given, and whose result has not been looked at.
  struct Submitted {
    int surface;
    uint32_t packet;  // kNoPacket for one that is not shown.
  };

  template <typename Argument, int (NvdecDecoder::*Handler)(Argument&)>
  static int CUDAAPI call(void* self, Argument* argument);
  int on_sequence(CUVIDEOFORMAT& format);
  int on_decode(CUVIDPICPARAMS& picture);
  int on_display(CUVIDPARSERDISPINFO& shown);
  void note_picture(int surface);
  void vacate(int surface);

  void restart(const Run& run);
  void decode_wanted();
  void feed(uint32_t number);
  void parse(std::string_view bytes, unsigned long flags);
  void retire(size_t count);
  NvdecSession::Status wait_for(int surface);

  const std::shared_ptr<Gpu> gpu_;
  Stream stream_;
  std::optional<NvdecSession> session_;
  std::unique_ptr<void, DestroyParser> parser_;

  std::shared_ptr<const Track> track_;
  std::optional<PacketReader> reader_;
  const Sequence* sequence_ = nullptr;
  FormatRef format_;
  int left_ = 0;  // This and `top_` are where the picture starts in the coded one.
  int top_ = 0;
  uint32_t start_ = 0;
  uint32_t next_ = 0;
  bool can_continue_ = false;
  std::deque<Submitted> submitted_;
  std::map<uint32_t, int> resident_;  // The surface of each packet whose picture is still there.

  // For the parser's callbacks.
  Run* run_ = nullptr;
  uint32_t parsed_packet_ = kNoPacket;
  unsigned parsed_pictures_ = 0;
  bool lacks_second_field_ = false;
  std::exception_ptr failure_;
  std::string bytes_;
};

}  // namespace cudaipc::decode
