#include "track/packet_reader.hpp"

#include <algorithm>
#include <climits>

namespace cudaipc::decode {
namespace {

constexpr size_t kLongestHeader = 24;  // Matroska's block header takes 4 bytes, and FLV's tag 19.

}  // namespace

const AVPacket& PacketReader::read(uint32_t number) try {
  if (track_.file.is_folder) {
    InputFile picture(track_.pictures[number]);
    read_bytes(picture, 0, picture.file().size);
  } else if (demuxer_ || track_.needs_side_data || !read_directly(track_.packets[number])) {
    if (!read_through_demuxer(number)) throw track_.file.changed();
  }
  return *packet_;
} catch (const Error& error) {
  if (error.code() == Errc::StreamChanged) track_.has_changed = true;
  demuxer_.reset();
  next_ = kNoPacket;
  throw;
}

void PacketReader::read_bytes(InputFile& input, uint64_t position, size_t size) {
  av_packet_unref(packet_.get());
  if (size > INT_MAX / 2 || av_new_packet(packet_.get(), static_cast<int>(size)) < 0) {
    throw std::bad_alloc();
  }
  av_shrink_packet(packet_.get(), static_cast<int>(input.read(position, {packet_->data, size})));
}

bool PacketReader::read_directly(const PacketEntry& entry) {
  if (entry.position < 0) return false;
  if (entry.hash == 0) {
    read_bytes(input_, entry.position, entry.size);
    return true;
  }
  read_bytes(input_, entry.position, entry.size + kLongestHeader);
  const std::string_view bytes = bytes_of(*packet_);
  for (size_t attempt = 0; attempt <= kLongestHeader; ++attempt) {
    const size_t header = (header_bytes_ + attempt) % (kLongestHeader + 1);
    if (header > bytes.size() || hash_of(bytes.substr(header, entry.size)) != entry.hash) continue;
    header_bytes_ = header;
    packet_->data += header;
    packet_->size -= static_cast<int>(header);
    av_shrink_packet(packet_.get(), static_cast<int>(entry.size));
    return true;
  }
  return false;
}

bool PacketReader::read_through_demuxer(uint32_t number) {
  constexpr uint32_t kNearby = 32;
  if (!demuxer_) {
    demuxer_.emplace(input_);
    next_ = 0;
  }
  const bool is_nearby = next_ <= number && number - next_ <= kNearby;
  next_ = kNoPacket;
  bool is_found = is_nearby && find_ahead(number, true);
  // Where time may start again, only a position names one place.
  const bool bytes_first = (demuxer_->context().iformat->flags & AVFMT_TS_DISCONT) != 0;
  for (const bool by_byte : {bytes_first, !bytes_first}) {
    is_found = is_found || (seek_before(number, by_byte) && find_ahead(number, true));
  }
  if (!is_found) {
    // Reading as the index was made cannot fail to give the same packets.
    demuxer_.emplace(input_);
    demuxer_->find_streams();
    is_found = find_ahead(number, false);
  }
  if (is_found) next_ = number + 1;
  return is_found;
}

bool PacketReader::seek_before(uint32_t number, bool by_byte) {
  // The first packet after a seek by byte may lack its beginning.
  uint32_t from = by_byte && number > 0 ? number - 1 : number;
  const auto is_landmark = [&](const PacketEntry& entry) {
    return by_byte ? entry.position >= 0 : entry.is_key;
  };
  while (from > 0 && !is_landmark(track_.packets[from])) --from;
  if (by_byte) return demuxer_->seek_to_byte(from > 0 ? track_.packets[from].position : 0);
  if (static_cast<size_t>(track_.description.track) >= demuxer_->streams().size()) return false;
  return demuxer_->seek_to_time(track_.description.track, track_.packets[from].seek_time);
}

bool PacketReader::find_ahead(uint32_t number, bool is_bounded) {
  const PacketEntry& wanted = track_.packets[number];
  int64_t furthest = INT64_MAX;
  for (size_t later = number + 2; is_bounded && later < track_.packets.size(); ++later) {
    if (track_.packets[later].position < 0) continue;
    furthest = std::max(track_.packets[later].position, wanted.position);
    break;
  }
  // Streams are numbered as they are met, which a seek may change. So all are searched.
  while (demuxer_->read(*packet_)) {
    const std::string_view side_data =
        track_.needs_side_data ? side_data_of(*packet_, AV_PKT_DATA_MATROSKA_BLOCKADDITIONAL) : "";
    if (std::cmp_equal(packet_->size, wanted.size) &&
        hash_of(bytes_of(*packet_), side_data) == wanted.hash) {
      return true;
    }
    // A packet is given only once the next of its stream has begun, so other streams run ahead.
    const AVStream& stream = *demuxer_->streams()[packet_->stream_index];
    if (stream.id == track_.stream_id && stream.codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
        packet_->pos > furthest) {
      break;
    }
  }
  return false;
}

}  // namespace cudaipc::decode
