#include "track/track.hpp"

#include <algorithm>
#include <functional>
#include <ranges>

namespace cudaipc::decode {

bool Track::is_current(FolderCheck check) const {
  const size_t count = check == FolderCheck::EveryPicture ? pictures.size() : 1;
  return file.is_current() && !has_changed &&
         std::ranges::all_of(pictures | std::views::take(count), &FileRef::is_current);
}

bool Track::is_unreadable() const {
  return !file.is_folder && (has_changed || !file.is_current());
}

size_t Track::bytes() const {
  size_t total = sizeof *this + packets.capacity() * sizeof(PacketEntry) +
                 frames.capacity() * (sizeof(uint32_t) + sizeof(uint64_t));
  for (const Sequence& sequence : sequences) {
    total += sizeof sequence + sequence.headers.size() + sequence.palette.size();
  }
  for (const FileRef& picture : pictures) {
    total += sizeof picture + picture.path.size() + picture.name.size();
  }
  return total;
}

uint64_t Track::end_of_gop(uint64_t index) const {
  const auto start_of = [this](uint32_t packet) {
    return packet == kNoPacket ? kNoPacket : packets[packet].start;
  };
  const uint32_t start = start_of(frames[index]);
  // The bound keeps a file with one keyframe from costing its whole length for each call.
  constexpr uint64_t kLongestSearch = 4096;
  const uint64_t most = std::min<uint64_t>(frames.size(), index + kLongestSearch);
  for (++index; index < most && start_of(frames[index]) == start;) ++index;
  return index;
}

bool Track::is_intra_only() const {
  const AVCodecDescriptor* descriptor = avcodec_descriptor_get(codec_id());
  // Older releases of FFmpeg list FFV1, whose frames share their coder's state.
  return descriptor != nullptr && (descriptor->props & AV_CODEC_PROP_INTRA_ONLY) != 0 &&
         codec_id() != AV_CODEC_ID_FFV1;
}

const Sequence& Track::sequence_at(uint32_t packet) const {
  return *std::prev(std::ranges::upper_bound(sequences, packet, {}, &Sequence::first_packet));
}

bool Track::leads(uint32_t packet, uint32_t start) const {
  const PacketEntry& entry = packets[packet];
  return entry.start < start && entry.order >= 0 && entry.order < packets[start].order;
}

bool Track::is_disposable(uint32_t packet, std::string_view bytes) const {
  // A packet with no picture of its own may be a second field, which stays with its first.
  const Sequence& sequence = sequence_at(packet);
  return has_nal_units() && packet >= first_regular_packet && packets[packet].order >= 0 &&
         packet != sequence.first_packet &&
         (packet + 1 == packets.size() || packets[packet + 1].order >= 0) &&
         sequence.syntax.inspect(bytes).is_disposable;
}

std::string_view Track::wanted_pixel_format(const PictureFormat& picture) const {
  return picture.has_alpha() && !options.alpha_format.empty() ? options.alpha_format
                                                              : options.pixel_format;
}

FormatRef Track::format_for(const PictureFormat& picture, std::string_view pixels) const {
  constexpr size_t kMostFormats = 64;
  const std::lock_guard lock(mutex_);
  std::pair key{picture, std::string(pixels)};
  if (const auto found = formats_.find(key); found != formats_.end()) return found->second;
  if (formats_.size() == kMostFormats) formats_.clear();

  PictureFormat stated = picture;
  if (pixel_shape.num > 0 && pixel_shape.den > 0) {
    stated.pixel_width = pixel_shape.num;
    stated.pixel_height = pixel_shape.den;
  }
  const std::string fields =
      stated.caps_fields(VideoFormat::make(pixels, 1, 1).pixels(), options.colorimetry) +
      ", framerate=(fraction)" + std::to_string(description.rate_numerator) + "/" +
      std::to_string(description.rate_denominator);
  return formats_[std::move(key)] = std::make_shared<const StreamFormat>(
             VideoFormat::make(pixels, picture.width, picture.height, fields));
}

bool Track::note_request(uint64_t first, uint64_t last) const {
  constexpr uint64_t kLongestStride = 32;
  const std::lock_guard lock(mutex_);
  const bool is_advancing =
      first >= last_frame_asked_ && first - last_frame_asked_ <= kLongestStride;
  advancing_requests_ = is_advancing ? std::min(advancing_requests_ + 1, 2U) : 0;
  last_frame_asked_ = last;
  // One step forward often comes by chance.
  return advancing_requests_ == 2;
}

uint64_t hash_of(std::string_view bytes, std::string_view side_data) {
  const std::hash<std::string_view> hash;
  return (hash(bytes) ^ (side_data.empty() ? 0 : 3 * hash(side_data))) | 1;
}

}  // namespace cudaipc::decode
