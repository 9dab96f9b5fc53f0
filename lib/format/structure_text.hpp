#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/export.hpp"
#include "format/meta_value.hpp"

// GStreamer's text form of structures and caps, "name, key=(type)value, ...;", to and from the
// value tree. The parser checks the syntax and the depth. meta_rules.hpp has the other rules.
namespace cudaipc {

// Whether a String of this name holds caps. GStreamer's versions differ in which name they write.
constexpr bool is_caps_type(std::string_view name) {
  return name == "GstCaps" || name == "caps";
}

// Nothing for malformed text. `depth` is that of the value which holds this text, if one does.
CUDAIPC_EXPORT std::optional<MetaValue> parse_structure_text(std::string_view text,
                                                             MetaArena& arena, unsigned depth = 0);

// Caps as the parser gives them. The structures lie in the caller's arena.
struct CapsTree {
  struct Entry {
    MetaValue structure;
    std::string features;  // Such as "memory:CUDAMemory,meta:Overlay"; empty if it has none.
  };

  bool any = false;
  std::vector<Entry> entries;
};

CUDAIPC_EXPORT std::optional<CapsTree> parse_caps_text(std::string_view text, MetaArena& arena,
                                                       unsigned depth = 0);

// Reads the hex digits of a Buffer.
CUDAIPC_EXPORT std::optional<MetaValue> parse_buffer_text(std::string_view hex, MetaArena& arena);

// Reads "30/1" or "30".
CUDAIPC_EXPORT std::optional<MetaValue::Fraction> parse_fraction_text(std::string_view text);

// The text of a top-level field, without its type and quotes. Of two, the last counts.
CUDAIPC_EXPORT std::optional<std::string> structure_field(std::string_view text,
                                                          std::string_view key);

// False for text that holds a NUL or nests so deeply that a recursive parser could overflow.
CUDAIPC_EXPORT bool is_safe_to_parse(std::string_view text);

// How much of `text` comes before the first "]" that is outside quotes and closes no "[" of its
// own. Nothing if there is no such bracket.
std::optional<size_t> size_before_closing_bracket(std::string_view text);

// Programs that read a meta's text know each kind of producer's spelling, so both are kept. Compact
// text is never the longer, so what fits a publisher's limit also fits a relay's.
enum class TextStyle : uint8_t {
  Compact,   // The elements': label=(string)dog, sizes=(double)< 1, 2 >
  Explicit,  // The C and Python APIs': label=(string)"dog", sizes=< (double)1.0, (double)2.0 >
};

CUDAIPC_EXPORT std::string write_structure_text(const MetaValue& structure, TextStyle style);

// The size of that text, without making it.
CUDAIPC_EXPORT size_t structure_text_size(const MetaValue& structure, TextStyle style);

// The shortest text that reads back the same, with a point or an exponent: "2.0", "1e+30".
std::string real_text(double number);

}  // namespace cudaipc
