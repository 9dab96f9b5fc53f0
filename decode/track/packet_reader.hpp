#pragma once

#include <memory>
#include <optional>

#include "io/demuxer.hpp"
#include "track/track.hpp"

namespace cudaipc::decode {

// Reads a track's packets by number. In most containers a packet lies in one piece, and is read
// straight from the file. In the others libavformat seeks, which is never exact, and the packet is
// recognised by its hash. A decoder owns it, and uses it on one thread at a time.
class PacketReader {
 public:
  // `track` must outlive it.
  explicit PacketReader(const Track& track) : track_(track), input_(track.file) {}

  // Valid until the next call. Throws Errc::StreamChanged if the file has changed.
  const AVPacket& read(uint32_t number);
  // Gives up the file's descriptor until the next read.
  void close_file() { input_.close(); }

 private:
  void read_bytes(InputFile& input, uint64_t position, size_t size);
  bool read_directly(const PacketEntry& entry);
  bool read_through_demuxer(uint32_t number);
  bool seek_before(uint32_t number, bool by_byte);
  bool find_ahead(uint32_t number, bool is_bounded);

  const Track& track_;
  InputFile input_;
  PacketPtr packet_ = make_packet();
  size_t header_bytes_ = 0;  // Between the last packet's position and its bytes.
  std::optional<Demuxer> demuxer_;
  uint32_t next_ = kNoPacket;  // Where the demuxer stands, if that is known.
};

}  // namespace cudaipc::decode
