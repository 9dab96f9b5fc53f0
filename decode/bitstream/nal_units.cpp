#include "bitstream/nal_units.hpp"

#include <algorithm>

#include "bitstream/bit_reader.hpp"

namespace cudaipc::decode {
namespace {

constexpr std::string_view kStartCode{"\0\0\1", 3};
constexpr size_t kNowhere = std::string_view::npos;

namespace avc {
constexpr unsigned kSlice = 1, kPartitionA = 2, kIdr = 5, kSei = 6, kSps = 7, kPps = 8;
}
namespace hevc {
constexpr unsigned kLastTrailing = 9, kFirstBla = 16, kFirstIdr = 19, kCra = 21;
constexpr unsigned kVps = 32, kSps = 33, kPps = 34, kEndOfSequence = 36, kEndOfStream = 37;
}  // namespace hevc

unsigned type_of(const NalSyntax& syntax, std::string_view unit) {
  return syntax.is_hevc ? byte_at(unit, 0) >> 1 & 0x3f : byte_at(unit, 0) & 0x1f;
}

// Further layers hold another view or an alpha channel.
bool is_base_layer(const NalSyntax& syntax, std::string_view unit) {
  return !syntax.is_hevc || ((byte_at(unit, 0) & 1) == 0 && byte_at(unit, 1) >> 3 == 0);
}

bool is_slice(const NalSyntax& syntax, unsigned type) {
  if (!syntax.is_hevc) return type >= avc::kSlice && type <= avc::kIdr;
  return type <= hevc::kLastTrailing || (type >= hevc::kFirstBla && type <= hevc::kCra);
}

bool is_parameter_set(const NalSyntax& syntax, unsigned type) {
  return syntax.is_hevc ? type >= hevc::kVps && type <= hevc::kPps
                        : type == avc::kSps || type == avc::kPps;
}

// Visits the base layer's units. False if a length is wrong, where the last unit is cut short.
template <typename Visit>
bool for_each_unit(const NalSyntax& syntax, std::string_view packet, const Visit& visit) {
  const auto offer = [&](std::string_view unit) {
    if (!unit.empty() && is_base_layer(syntax, unit)) visit(type_of(syntax, unit), unit);
  };
  if (syntax.length_bytes == 0) {
    for (size_t at = after_start_code(packet, 0); at < packet.size();) {
      const size_t next = after_start_code(packet, at);
      const std::string_view unit = packet.substr(at, next == kNowhere ? kNowhere : next - at - 3);
      offer(unit.substr(0, unit.find_last_not_of('\0') + 1));
      at = next;
    }
    return true;
  }
  while (packet.size() > syntax.length_bytes) {
    const uint64_t length = big_endian(packet.substr(0, syntax.length_bytes));
    packet.remove_prefix(syntax.length_bytes);
    offer(packet.substr(0, length));
    if (length > packet.size()) return false;
    packet.remove_prefix(length);
  }
  return true;
}

void inspect_avc_slice(unsigned type, std::string_view unit, PictureFacts& facts) {
  facts.is_disposable &= (byte_at(unit, 0) & 0x60) == 0;
  if (type > avc::kPartitionA && type != avc::kIdr) return;  // It has no slice header.
  BitReader header(unit.substr(1));
  // A picture whose first slice was lost still counts.
  if (header.exp_golomb() != 0 && facts.pictures > 0) {
    facts.is_intra &= facts.pictures > 1 || header.exp_golomb() % 5 == 2;
    return;
  }
  if (facts.pictures++ > 0) return;
  facts.is_intra = header.exp_golomb() % 5 == 2;
  facts.is_key = facts.resets_order = type == avc::kIdr;
}

void inspect_hevc_slice(const NalSyntax& syntax, unsigned type, std::string_view unit,
                        PictureFacts& facts) {
  const int temporal_id = (byte_at(unit, 1) & 7) - 1;
  facts.is_disposable &=
      type <= hevc::kLastTrailing && type % 2 == 0 && temporal_id >= syntax.highest_temporal_id;
  if ((byte_at(unit, 2) & 0x80) == 0 || facts.pictures++ > 0) return;
  facts.is_key = facts.is_intra = type >= hevc::kFirstBla;
  facts.resets_order = type >= hevc::kFirstBla && type < hevc::kCra;
  facts.drops_earlier = facts.resets_order && (byte_at(unit, 2) & 0x40) != 0;
  // A broken link marks a splice, after which leading pictures may be dropped.
  facts.is_irregular |= type >= hevc::kFirstBla && type < hevc::kFirstIdr;
}

}  // namespace

PictureFacts NalSyntax::inspect(std::string_view packet, bool is_head) const {
  PictureFacts facts{.is_disposable = true};
  const bool is_whole = for_each_unit(*this, packet, [&](unsigned type, std::string_view unit) {
    if (is_parameter_set(*this, type)) facts.is_disposable = false;
    facts.ends_sequence |= is_hevc && (type == hevc::kEndOfSequence || type == hevc::kEndOfStream);
    if (!is_slice(*this, type)) return;
    if (is_hevc) {
      inspect_hevc_slice(*this, type, unit, facts);
    } else {
      inspect_avc_slice(type, unit, facts);
    }
  });
  // A lost block of a disk reads as zeros, which would pass for many empty units.
  const bool is_blank = !packet.empty() && packet.find_first_not_of('\0') == kNowhere;
  if (is_blank || (!is_whole && !is_head)) return {.is_malformed = true};
  facts.is_disposable &= facts.pictures > 0;
  facts.is_irregular |= facts.pictures > (is_hevc ? 1 : 2);
  return facts;
}

void NalSyntax::append_annex_b(std::string& to, std::string_view packet, size_t most) const {
  for_each_unit(*this, packet, [&](unsigned type, std::string_view unit) {
    // H.264 decoders find recovery points in SEI. In HEVC it changes no sample, and cameras write
    // faulty ones, which would count as damage.
    const bool is_needed =
        is_slice(*this, type) || is_parameter_set(*this, type) ||
        (is_hevc ? type == hevc::kEndOfSequence || type == hevc::kEndOfStream : type == avc::kSei);
    if (!is_needed) return;
    to += kStartCode;
    to += is_slice(*this, type) ? unit.substr(0, most) : unit;
  });
}

bool ParameterSets::take_extradata(std::string_view extradata) {
  const NalSyntax before = syntax_;
  constexpr size_t kHevcArraysAt = 22;
  constexpr size_t kAvcArraysAt = 5;
  // Early HEVC writers put 0 for the record's version.
  const bool is_record =
      syntax_.is_hevc ? extradata.size() > kHevcArraysAt && big_endian(extradata.substr(0, 3)) > 1
                      : extradata.size() > kAvcArraysAt && byte_at(extradata, 0) == 1;
  if (!is_record) {
    syntax_.length_bytes = 0;
    return take_packet(extradata) || syntax_ != before;
  }

  size_t at = syntax_.is_hevc ? kHevcArraysAt : kAvcArraysAt;
  syntax_.length_bytes = (byte_at(extradata, at - 1) & 3) + 1;
  const auto take_number = [&](size_t bytes) {
    at += bytes;
    return at <= extradata.size() ? big_endian(extradata.substr(at - bytes, bytes)) : 0;
  };
  bool has_changed = syntax_ != before;
  const uint64_t arrays = syntax_.is_hevc ? take_number(1) : 2;
  for (uint64_t array = 0; array < arrays; ++array) {
    uint64_t count = syntax_.is_hevc ? take_number(3) & 0xffff : take_number(1);
    if (!syntax_.is_hevc && array == 0) count &= 0x1f;
    for (; count > 0 && at < extradata.size(); --count) {
      const uint64_t length = take_number(2);
      if (length > 0) has_changed |= take_unit(extradata.substr(at, length));
      at += length;
    }
  }
  return has_changed;
}

bool ParameterSets::take_packet(std::string_view packet) {
  bool has_changed = false;
  for_each_unit(NalSyntax(syntax_), packet,
                [&](unsigned, std::string_view unit) { has_changed |= take_unit(unit); });
  return has_changed;
}

uint32_t ParameterSets::read_hevc_sequence_id(std::string_view unit) {
  constexpr unsigned kProfileBits = 88;
  constexpr unsigned kLevelBits = 8;
  BitReader fields(unit.substr(2));
  fields.bits(4);
  const uint32_t sub_layers = fields.bits(3);
  syntax_.highest_temporal_id = std::max<uint8_t>(syntax_.highest_temporal_id, sub_layers);
  fields.bits(1 + kProfileBits + kLevelBits);
  unsigned sub_layer_bits = sub_layers > 0 ? 2 * (8 - sub_layers) : 0;
  for (uint32_t layer = 0; layer < sub_layers; ++layer) {
    sub_layer_bits += fields.bits(1) * kProfileBits;
    sub_layer_bits += fields.bits(1) * kLevelBits;
  }
  fields.bits(sub_layer_bits);
  return fields.exp_golomb();
}

bool ParameterSets::take_unit(std::string_view unit) {
  constexpr uint32_t kMostIds = 256;
  constexpr size_t kLongestSet = size_t{64} << 10;
  const unsigned type = type_of(syntax_, unit);
  unit = unit.substr(0, unit.find_last_not_of('\0') + 1);
  if (!is_parameter_set(syntax_, type) || !is_base_layer(syntax_, unit) || unit.size() < 2 ||
      unit.size() > kLongestSet) {
    return false;
  }
  const bool is_sequence = type == (syntax_.is_hevc ? hevc::kSps : avc::kSps);
  BitReader fields(unit.substr(syntax_.is_hevc ? 2 : 1));
  if (is_sequence) fields.bits(24);
  const uint32_t id = syntax_.is_hevc && is_sequence          ? read_hevc_sequence_id(unit)
                      : syntax_.is_hevc && type == hevc::kVps ? fields.bits(4)
                                                              : fields.exp_golomb();
  if (id >= kMostIds) return false;
  std::string& kept = units_[{type, id}];
  if (kept == unit) return false;
  kept = unit;
  if (is_sequence) ++sequence_changes_;
  return true;
}

std::string ParameterSets::annex_b() const {
  std::string bytes;
  for (const auto& [key, unit] : units_) bytes.append(kStartCode).append(unit);
  return bytes;
}

}  // namespace cudaipc::decode
