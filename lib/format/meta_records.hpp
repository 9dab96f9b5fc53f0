#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/export.hpp"
#include "format/meta_value.hpp"
#include "format/structure_text.hpp"

// A frame's metas: records back to back, framed as gst_meta_serialize() frames them. A record holds
// a structure as text, a structure in binary, or whatever the meta's own serialiser wrote.
namespace cudaipc {

// One record, as views into bytes that the caller owns. Any thread may read it.
struct CUDAIPC_EXPORT MetaRecord {
  // The version of a binary structure is this plus its TextStyle.
  static constexpr uint8_t kFirstBinaryVersion = 128;

  std::string_view name;  // A NUL follows it. Empty for a binary structure, which holds its name.
  uint8_t version = 0;
  std::span<const std::byte> payload;
  std::span<const std::byte> whole;  // The record with its framing.

  // Only peers with wire::kFeatureBinaryMetas read such a record.
  [[nodiscard]] bool is_binary_structure() const {
    return name.empty() && (version == kFirstBinaryVersion || version == kFirstBinaryVersion + 1);
  }

  // The payload as a structure's text ("name, key=(type)value;"), if that is what it is.
  [[nodiscard]] std::optional<std::string_view> structure_text() const;

  // The structure that it holds in either form, if it holds a well-formed one.
  [[nodiscard]] std::optional<MetaValue> structure(MetaArena& arena) const;
};

// Views into `metas`. Throws Errc::Protocol if the framing is broken.
CUDAIPC_EXPORT std::vector<MetaRecord> split_metas(std::span<const std::byte> metas);

// Adds a record whose payload is a structure's text.
CUDAIPC_EXPORT void append_structure_meta(Bytes& metas, std::string_view name,
                                          std::string_view structure_text);

// The first release's Python refuses to publish analytics metas, so they would break its programs
// that pass a frame's metas on.
enum class TextReader : uint8_t { Current, FirstRelease };

// The same metas with each binary structure written as text, or nothing if they have none. What a
// MetaListWriter wrote always fits limits::kMetaBytes. Of other metas, any that are malformed or
// do not fit are logged and left out.
CUDAIPC_EXPORT std::optional<Bytes> metas_as_text(std::span<const std::byte> metas,
                                                  TextReader reader = TextReader::Current);

// Writes one frame's metas into bytes that its caller owns. It admits only as many as fit
// limits::kMetaBytes as text, so that every consumer gets the same ones, whichever form it reads.
// It lives within one call.
class CUDAIPC_EXPORT MetaListWriter {
 public:
  MetaListWriter(Bytes& out, TextStyle style) : out_(out), style_(style) {}

  // Each returns false, and adds nothing, if the meta does not fit. `spare_bytes` count against the
  // limit as if they were part of the text.
  bool add_structure(const MetaValue& structure, size_t spare_bytes = 0);
  bool add_record(std::span<const std::byte> framed);

  // Call it after the last meta.
  void finish();

 private:
  bool keep_if_it_fits(size_t start, size_t spare_bytes);

  Bytes& out_;
  TextStyle style_;
  size_t spare_bytes_ = 0;
  size_t measured_bytes_ = 0;       // How much of `out_` has been measured as text,
  size_t measured_text_bytes_ = 0;  // and what that came to.
};

}  // namespace cudaipc
