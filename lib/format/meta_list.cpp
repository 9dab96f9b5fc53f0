#include "format/meta_list.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "format/analytics_metas.hpp"
#include "format/frame_info.hpp"

namespace cudaipc {
namespace {

// A relay writes out the fields that a built-in meta leaves to their defaults.
constexpr size_t kDefaultFieldsBytes = 64;

std::optional<MetaValue> read_reference_timestamp(const MetaRecord& record, MetaArena& arena) {
  const auto time = read_reference_timestamp_record(record);
  if (!time) return std::nullopt;
  const MetaValue duration =
      time->duration == kNone ? MetaValue{} : MetaValue::of_uint64(time->duration);
  const std::array fields{MetaValue::of_string(time->reference).as("reference"),
                          MetaValue::of_uint64(time->timestamp).as("timestamp"),
                          duration.as("duration")};
  return MetaValue::of_structure(kReferenceTimestampMetaName, arena.copy(fields));
}

MetaValue read_meta(const MetaRecord& record, MetaArena& arena) {
  std::optional<MetaValue> value = record.structure(arena);
  if (!value && record.name == kReferenceTimestampMetaName && !record.structure_text()) {
    value = read_reference_timestamp(record, arena);
  }
  if (value) return *value;
  MetaValue unread = MetaValue::of_buffer(record.payload);
  unread.name = record.name.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
  return unread;
}

void check_meta_name(const char* name) {
  if (name != nullptr && is_valid_meta_name(name)) return;
  throw Error(Errc::InvalidArgument,
              (name != nullptr ? quoted_name(name) : "NULL") +
                  " cannot name a meta: use 3 to 128 ASCII letters, digits and _+-, starting with "
                  "a letter");
}

}  // namespace

std::span<const MetaValue> read_meta_list(std::span<const std::byte> metas, MetaArena& arena) {
  std::vector<MetaRecord> records;
  try {
    records = split_metas(metas);
  } catch (const Error& error) {
    CUDAIPC_LOG(Meta, Warning, std::string("Left out a frame's metas: ") + error.what());
  }
  const std::span<MetaValue> values = arena.values(records.size());
  std::ranges::transform(records, values.begin(),
                         [&](const MetaRecord& record) { return read_meta(record, arena); });
  return values;
}

void MetaEncoder::append(std::span<const MetaValue> metas, Bytes& out) {
  const std::lock_guard lock(mutex_);
  MetaListWriter writer(out, TextStyle::Explicit);
  Names new_names;
  for (const MetaValue& meta : metas) {
    check_meta_name(meta.name);
    const MetaPath path{nullptr, meta.name};
    if (meta.type != MetaType::Array) {
      append_one(meta, path, writer, new_names);
      continue;
    }
    if (meta.count > 0 && meta.children == nullptr) refuse_meta(path, "its pointer is NULL");
    if (meta.count > 1 && same_name(meta.name, kRelationMetaName)) {
      refuse_meta(path, "a frame has one of these at most: put all the entries in it");
    }
    for (size_t index = 0; index < meta.count; ++index) {
      MetaValue item = meta.children[index];
      item.name = meta.name;
      append_one(item, {&path, nullptr, index}, writer, new_names);
    }
  }
  writer.finish();
  custom_names_.merge(new_names);
}

void MetaEncoder::append_one(const MetaValue& meta, const MetaPath& path, MetaListWriter& writer,
                             Names& new_names) const {
  if (meta.type == MetaType::Buffer) {
    refuse_meta(path, "a binary meta is received only: leave it out, or put the bytes in a dict");
  }
  if (meta.type != MetaType::Structure) {
    refuse_meta(path, "a meta is a dict of fields: write {'value': ...}");
  }
  check_structure(meta, MetaRole::Publisher, path);
  const std::string_view name = meta.name;
  const bool is_builtin = check_builtin_meta(name, {meta, MetaRole::Publisher, path}, picture_);
  if (!is_builtin && !custom_names_.contains(name) && !new_names.contains(name)) {
    const MetaPath name_path{nullptr, meta.name};
    if (is_reserved_meta_name(name)) {
      refuse_meta(name_path, "GLib and GStreamer reserve this name: choose another name");
    }
    if (custom_names_.size() + new_names.size() == kMaxCustomMetaNames) {
      refuse_meta(name_path, "a stream's metas may have " + std::to_string(kMaxCustomMetaNames) +
                                 " names at most: put what varies in a field");
    }
    new_names.emplace(name);
  }
  if (!writer.add_structure(meta, is_builtin ? kDefaultFieldsBytes : 0)) {
    refuse_metas_as_too_large(path);
  }
}

}  // namespace cudaipc
