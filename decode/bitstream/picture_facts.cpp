#include "bitstream/picture_facts.hpp"

#include <cstring>

#include "bitstream/bit_reader.hpp"

namespace cudaipc::decode {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Calls visit(code, body) for each start code, where the body reaches to the next one.
template <typename Visit>
void for_each_unit(std::string_view packet, const Visit& visit) {
  for (size_t at = after_start_code(packet, 0); at < packet.size();) {
    const size_t next = after_start_code(packet, at + 1);
    visit(byte_at(packet, at), packet.substr(at + 1, next == kNowhere ? kNowhere : next - at - 4));
    at = next;
  }
}

PictureFacts one_picture(bool is_shown, bool is_key) {
  return {.pictures = is_shown ? 1U : 0U, .is_intra = is_key, .is_key = is_key};
}

}  // namespace

size_t after_start_code(std::string_view bytes, size_t from) {
  // A search for one byte is vectorised, and compressed data has few ones.
  for (size_t one = bytes.find('\1', from + 2); one != kNowhere; one = bytes.find('\1', one + 1)) {
    if (bytes[one - 1] == 0 && bytes[one - 2] == 0) return one + 1;
  }
  return kNowhere;
}

PictureFacts inspect_mpeg2(std::string_view packet) {
  constexpr uint8_t kPicture = 0x00;
  constexpr uint8_t kSequence = 0xb3;
  PictureFacts facts;
  for_each_unit(packet, [&](uint8_t code, std::string_view body) {
    if (code == kSequence) facts.size_code = static_cast<uint32_t>(big_endian(body.substr(0, 3)));
    // A second picture header is that of the frame's other field.
    if (code != kPicture || facts.pictures > 0) return;
    const unsigned type = byte_at(body, 1) >> 3 & 7;
    facts.pictures = 1;
    facts.is_key = facts.is_intra = type == 1;
    facts.is_bidirectional = type == 3;
  });
  return facts;
}

PictureFacts inspect_mpeg4(std::string_view packet) {
  constexpr uint8_t kPlane = 0xb6;
  constexpr size_t kLongestUncodedPlane = 4;
  PictureFacts facts;
  for_each_unit(packet, [&](uint8_t code, std::string_view body) {
    if (code != kPlane) return;
    // DivX packs a B picture behind a P picture, and leaves an uncoded one in its place.
    facts.is_irregular |= facts.pictures > 0 || body.size() <= kLongestUncodedPlane;
    if (facts.pictures > 0) return;
    const unsigned type = byte_at(body, 0) >> 6;
    facts.pictures = 1;
    facts.is_key = facts.is_intra = type == 0;
    facts.is_bidirectional = type == 2;
  });
  return facts;
}

PictureFacts inspect_vp8(std::string_view packet) {
  const uint8_t tag = byte_at(packet, 0);
  return one_picture((tag & 0x10) != 0, !packet.empty() && (tag & 1) == 0);
}

PictureFacts inspect_vp9(std::string_view packet) {
  BitReader header(packet.substr(0, 2));
  if (header.bits(2) != 2) return {.is_malformed = true};
  if (header.bits(2) == 3) header.bits(1);
  if (header.bits(1) != 0) return one_picture(true, false);  // It shows an earlier frame again.
  const bool is_key = header.bits(1) == 0;
  const bool is_shown = header.bits(1) != 0;
  // A superframe puts hidden frames before a shown one, and ends in an index of them.
  const bool is_superframe = (byte_at(packet, packet.size() - 1) & 0xe0) == 0xc0;
  return one_picture(is_shown || is_superframe, is_key);
}

PictureFacts inspect_ffv1(std::string_view packet) {
  // The first bit of the range coder, whose probability is one half, marks a keyframe.
  constexpr uint64_t kHalfOfRange = 0x7f80;
  return one_picture(true, big_endian(packet.substr(0, 2)) >= kHalfOfRange);
}

}  // namespace cudaipc::decode
