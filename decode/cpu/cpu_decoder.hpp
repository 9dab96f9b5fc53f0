#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "codec/picture_converter.hpp"
#include "memory/region.hpp"
#include "schedule/decoder.hpp"
#include "schedule/stream.hpp"
#include "track/codec.hpp"
#include "track/packet_reader.hpp"

namespace cudaipc::decode {

// Decodes with libavcodec, and uploads the wanted pictures if there is a GPU. It answers every
// frame of a run. A picture is given only once all that were decoded before it have come out whole,
// since it may refer to any of them. Decoder says who owns and calls it.
class CpuDecoder final : public Decoder {
 public:
  // The pictures stay on the host if `gpu` is null.
  explicit CpuDecoder(std::shared_ptr<Gpu> gpu);

  static uint64_t bytes_for(const Run& run);

  [[nodiscard]] Fit fit(const Run& run) const override;
  void decode(Run& run, unsigned runs_at_once) override;
  [[nodiscard]] uint64_t bytes() const override { return bytes_; }

 private:
  void restart(const Run& run, int threads);
  bool decode_wanted(Run& run);
  int feed(Run& run);
  void accept(FramePtr frame, const Run& run);
  void note_damage(uint32_t packet);
  bool answer(Run& run);
  void deliver(Run& run, uint32_t packet, const AVFrame& frame);
  void upload(const VideoFormat& format, Picture& picture);

  const std::shared_ptr<Gpu> gpu_;
  std::optional<Stream> stream_;
  std::shared_ptr<Region> uploaded_;
  PictureConverter converter_;
  uint64_t bytes_ = 0;

  std::shared_ptr<const Track> track_;
  std::optional<PacketReader> reader_;
  std::optional<Codec> codec_;
  uint32_t start_ = 0;
  uint32_t next_ = 0;
  bool is_draining_ = false;
  bool has_given_picture_ = false;
  std::map<uint32_t, bool> awaited_;   // Packets that were fed, and whether each is disposable.
  std::map<uint32_t, FramePtr> held_;  // Pictures that are wanted, or soon may be.
  std::set<uint32_t> damaged_;         // Packets that later ones may refer to.
};

}  // namespace cudaipc::decode
