#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "bitstream/picture_facts.hpp"

// The little of H.264 and HEVC that indexing and scheduling need. All of it takes any bytes.
namespace cudaipc::decode {

// How a stream's packets are split into units. It is a plain value.
struct NalSyntax {
  bool is_hevc = false;
  uint8_t length_bytes = 0;         // Before each unit; 0 for start codes.
  uint8_t highest_temporal_id = 0;  // Pictures of lower layers may be referred to by higher ones.

  bool operator==(const NalSyntax&) const = default;

  // With `is_head`, the packet may break off anywhere.
  [[nodiscard]] PictureFacts inspect(std::string_view packet, bool is_head = false) const;
  // Appends what a decoder needs of the packet, with start codes, and at most `most` bytes of each
  // slice.
  void append_annex_b(std::string& to, std::string_view packet,
                      size_t most = std::string_view::npos) const;
};

// The parameter sets that are in force at a point of a stream. A decoder that starts there needs
// them, since a stream may give them only once. It is a plain value.
class ParameterSets {
 public:
  explicit ParameterSets(bool is_hevc) : syntax_{.is_hevc = is_hevc} {}

  // Both return whether that changed anything.
  bool take_extradata(std::string_view extradata);
  bool take_packet(std::string_view packet);

  [[nodiscard]] const NalSyntax& syntax() const { return syntax_; }
  // With start codes, and each after those that it refers to.
  [[nodiscard]] std::string annex_b() const;
  // Rises whenever a sequence parameter set changes.
  [[nodiscard]] uint64_t sequence_changes() const { return sequence_changes_; }

 private:
  bool take_unit(std::string_view unit);
  uint32_t read_hevc_sequence_id(std::string_view unit);

  NalSyntax syntax_;
  std::map<std::pair<unsigned, uint32_t>, std::string> units_;  // By type and id.
  uint64_t sequence_changes_ = 0;
};

}  // namespace cudaipc::decode
