#include "format/meta_records.hpp"

#include <cstring>

#include "base/byte_codec.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "format/analytics_metas.hpp"
#include "format/meta_binary.hpp"

namespace cudaipc {
namespace {

// The two sizes, the NUL after the name, and the version.
constexpr size_t kFramingBytes = 10;

TextStyle style_of(const MetaRecord& binary) {
  return static_cast<TextStyle>(binary.version - MetaRecord::kFirstBinaryVersion);
}

// What the records would take after metas_as_text(). Past the limit if one is malformed.
size_t size_as_text(std::span<const std::byte> metas) {
  size_t size = 0;
  for (const MetaRecord& record : split_metas(metas)) {
    if (!record.is_binary_structure()) {
      size += record.whole.size();
      continue;
    }
    MetaArena arena;
    const auto structure = record.structure(arena);
    if (!structure) return limits::kMetaBytes + 1;
    size += kFramingBytes + std::strlen(structure->name) +
            structure_text_size(*structure, style_of(record)) + 1;
  }
  return size;
}

}  // namespace

std::optional<std::string_view> MetaRecord::structure_text() const {
  std::string_view text = as_text(payload);
  if (name.empty() || !text.ends_with('\0') || !text.starts_with(name)) return std::nullopt;
  text.remove_suffix(1);
  const std::string_view fields = text.substr(name.size());
  const bool name_ends = fields.empty() || fields.starts_with(',') || fields.starts_with(';');
  if (!name_ends || !is_safe_to_parse(text)) return std::nullopt;
  return text;
}

std::optional<MetaValue> MetaRecord::structure(MetaArena& arena) const {
  if (is_binary_structure()) return parse_binary_structure(payload, arena);
  const auto text = structure_text();
  return text ? parse_structure_text(*text, arena) : std::nullopt;
}

std::vector<MetaRecord> split_metas(std::span<const std::byte> metas) {
  std::vector<MetaRecord> records;
  constexpr size_t kSmallRecordBytes = 48;
  records.reserve(std::min<size_t>(metas.size() / kSmallRecordBytes, 256));
  while (!metas.empty()) {
    ByteReader reader(metas);
    uint32_t size = 0;
    uint32_t name_size = 0;
    reader(size, name_size);
    if (size < kFramingBytes + name_size || size > metas.size()) {
      throw_malformed("a meta's size is wrong");
    }
    MetaRecord& record = records.emplace_back();
    record.name = as_text(reader.raw(name_size));
    char terminator = 0;
    reader(terminator, record.version);
    if (terminator != 0 || record.name.find('\0') != std::string_view::npos) {
      throw_malformed("a meta's name is not text");
    }
    record.payload = reader.raw(size - kFramingBytes - name_size);
    record.whole = metas.first(size);
    metas = metas.subspan(size);
  }
  return records;
}

void append_structure_meta(Bytes& metas, std::string_view name, std::string_view structure_text) {
  ByteWriter writer(metas);
  writer(static_cast<uint32_t>(kFramingBytes + name.size() + structure_text.size() + 1),
         static_cast<uint32_t>(name.size()));
  writer.raw(name.data(), name.size());
  writer('\0', uint8_t{0});
  writer.raw(structure_text.data(), structure_text.size());
  writer('\0');
}

std::optional<Bytes> metas_as_text(std::span<const std::byte> metas, TextReader reader) {
  std::vector<MetaRecord> records;
  try {
    records = split_metas(metas);
  } catch (const Error&) {
    return std::nullopt;  // Whoever reads them reports the broken framing.
  }
  if (std::ranges::none_of(records, &MetaRecord::is_binary_structure)) return std::nullopt;
  Bytes converted;
  size_t left_out = 0;
  for (const MetaRecord& record : records) {
    const size_t start = converted.size();
    MetaArena arena;
    if (!record.is_binary_structure()) {
      converted.insert(converted.end(), record.whole.begin(), record.whole.end());
    } else if (const auto structure = record.structure(arena)) {
      if (reader == TextReader::FirstRelease && (same_name(structure->name, kRelationMetaName) ||
                                                 same_name(structure->name, kTensorMetaName))) {
        CUDAIPC_LOG(Meta, Debug,
                    std::string("Left out a ") + structure->name + " for an older consumer");
        continue;
      }
      append_structure_meta(converted, structure->name,
                            write_structure_text(*structure, style_of(record)));
    }
    if (converted.size() == start || converted.size() > limits::kMetaBytes) {
      converted.resize(start);
      ++left_out;
    }
  }
  if (left_out > 0) {
    CUDAIPC_LOG(Meta, Warning,
                "Left out " + std::to_string(left_out) +
                    " of a frame's metas, which are malformed, or too large as text");
  }
  return converted;
}

bool MetaListWriter::add_structure(const MetaValue& structure, size_t spare_bytes) {
  const size_t start = out_.size();
  out_.resize(start + kFramingBytes);  // The name is empty.
  out_.back() = std::byte(MetaRecord::kFirstBinaryVersion + static_cast<uint8_t>(style_));
  append_binary_structure(out_, structure);
  const auto size = static_cast<uint32_t>(out_.size() - start);
  std::memcpy(&out_[start], &size, sizeof size);
  return keep_if_it_fits(start, spare_bytes);
}

bool MetaListWriter::add_record(std::span<const std::byte> framed) {
  if (framed.size() > limits::kMetaBytes) return false;
  const size_t start = out_.size();
  out_.insert(out_.end(), framed.begin(), framed.end());
  return keep_if_it_fits(start, 0);
}

bool MetaListWriter::keep_if_it_fits(size_t start, size_t spare_bytes) {
  const size_t spare = spare_bytes_ + spare_bytes;
  // The usual frame is so far below the limit that its text need not be measured.
  if (out_.size() * kMaxTextBytesPerBinaryByte + spare > limits::kMetaBytes) {
    const std::span<const std::byte> all(out_);
    measured_text_bytes_ += size_as_text(all.first(start).subspan(measured_bytes_));
    measured_bytes_ = start;
    const size_t text_bytes = measured_text_bytes_ + size_as_text(all.subspan(start));
    if (text_bytes + spare > limits::kMetaBytes) {
      out_.resize(start);
      return false;
    }
    measured_bytes_ = out_.size();
    measured_text_bytes_ = text_bytes;
  }
  spare_bytes_ = spare;
  return true;
}

void MetaListWriter::finish() {
  // Text can be the smaller form: "1, " is a third of a binary double.
  if (out_.size() <= limits::kMetaBytes) return;
  if (auto text = metas_as_text(out_)) out_ = std::move(*text);
}

}  // namespace cudaipc
