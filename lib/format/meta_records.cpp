#include "format/meta_records.hpp"

#include "base/byte_codec.hpp"
#include "format/structure_text.hpp"

namespace cudaipc {
namespace {

// The two sizes, the NUL after the name, and the version.
constexpr size_t kFramingBytes = 10;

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

std::vector<MetaRecord> split_metas(std::span<const std::byte> metas) {
  std::vector<MetaRecord> records;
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

void append_structure_meta(std::vector<std::byte>& metas, std::string_view name,
                           std::string_view structure_text) {
  ByteWriter writer(metas);
  writer(static_cast<uint32_t>(kFramingBytes + name.size() + structure_text.size() + 1),
         static_cast<uint32_t>(name.size()));
  writer.raw(name.data(), name.size());
  writer('\0', uint8_t{0});
  writer.raw(structure_text.data(), structure_text.size());
  writer('\0');
}

}  // namespace cudaipc
