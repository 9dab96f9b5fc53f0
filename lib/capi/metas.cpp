#include "capi/metas.hpp"

#include <cstddef>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "capi/boundary.hpp"
#include "capi/frame.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

// Trees pass between the caller and the library as they lie.
static_assert(sizeof(cudaipc_value) == sizeof(MetaValue) &&
              offsetof(cudaipc_value, count) == offsetof(MetaValue, count) &&
              offsetof(cudaipc_value, key) == offsetof(MetaValue, key) &&
              offsetof(cudaipc_value, name) == offsetof(MetaValue, name) &&
              offsetof(cudaipc_value, as) == offsetof(MetaValue, integer));
static_assert(CUDAIPC_VALUE_RANGE == static_cast<int>(MetaType::Range) &&
              CUDAIPC_MAX_META_DEPTH == kMaxPublishedMetaDepth);

// A copy of a frame's records, which are parsed when they are first asked for.
struct cudaipc_metas {
  explicit cudaipc_metas(Bytes copied) : records(std::move(copied)) {}

  Bytes records;
  std::vector<MetaRecord> split;
  MetaArena arena;
  std::optional<std::span<const MetaValue>> values;
};

namespace cudaipc::capi {
namespace {

void append_text_meta(Bytes& bytes, const cudaipc_meta& meta) {
  const std::string_view name = meta.name != nullptr ? meta.name : "";
  require(is_word(name) && name.size() <= limits::kTextBytes &&
              name.find_first_of("/:.") == std::string_view::npos,
          "A meta's name must consist of letters, digits, '_', '-' and '+'");
  require(meta.text != nullptr && std::string_view(meta.text).starts_with(name),
          "A meta's text must be a structure of the meta's name: \"Name, key=(int)1;\"");
  require(is_safe_to_parse(meta.text), "A meta nests too deeply: flatten it");
  const size_t size = bytes.size() + std::strlen(meta.text);
  if (size <= limits::kMetaBytes) append_structure_meta(bytes, name, meta.text);
  if (std::max(size, bytes.size()) > limits::kMetaBytes) {
    throw Error(Errc::InvalidArgument, "A frame's metas may take " +
                                           byte_count_text(limits::kMetaBytes) +
                                           " at most: send large data as frames of its own");
  }
}

}  // namespace

void MetaTexts::list_in(cudaipc_frame_info& info, const Bytes& metas) noexcept {
  if (metas.empty()) return;
  std::call_once(listed_, [&] {
    try {
      converted_ = metas_as_text(metas);
      for (const MetaRecord& record : split_metas(converted_ ? *converted_ : metas)) {
        const auto text = record.structure_text();
        // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a NUL follows both.
        list_.push_back({record.name.data(), text ? text->data() : nullptr, record.payload.data(),
                         record.payload.size()});
      }
      info.metas = list_.data();
      info.meta_count = list_.size();
    } catch (const std::exception& error) {
      // The frame is still good without them.
      CUDAIPC_LOG(Meta, Warning, std::string("Left out a frame's metas: ") + error.what());
    }
  });
}

Bytes encode_metas(const cudaipc_publish_options& given, MetaEncoder& encoder) {
  require((given.metas != nullptr || given.meta_count == 0) &&
              (given.meta_values != nullptr || given.meta_value_count == 0),
          "The list of metas is NULL");
  Bytes bytes;
  for (const cudaipc_meta& meta : std::span(given.metas, given.meta_count)) {
    append_text_meta(bytes, meta);
  }
  if (given.meta_value_count > 0) {
    encoder.append({reinterpret_cast<const MetaValue*>(given.meta_values), given.meta_value_count},
                   bytes);
  }
  return bytes;
}

}  // namespace cudaipc::capi

const cudaipc_value* cudaipc_value_get_field(const cudaipc_value* structure, const char* key) {
  if (structure == nullptr || key == nullptr || structure->type != CUDAIPC_VALUE_STRUCTURE) {
    return nullptr;
  }
  return reinterpret_cast<const cudaipc_value*>(
      reinterpret_cast<const MetaValue*>(structure)->field(key));
}

cudaipc_status cudaipc_frame_get_metas(const cudaipc_frame* frame, cudaipc_metas** metas) {
  return guarded([&] {
    auto& result = result_at(metas);
    const Bytes& records = usable(frame).meta_records();
    if (!records.empty()) result = std::make_unique<cudaipc_metas>(records).release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_metas_get_values(cudaipc_metas* metas, const cudaipc_value** values,
                                        size_t* count) {
  return guarded([&] {
    auto& first = result_at(values);
    auto& size = result_at(count);
    if (metas == nullptr) return CUDAIPC_OK;
    if (!metas->values) metas->values = read_meta_list(metas->records, metas->arena);
    first = reinterpret_cast<const cudaipc_value*>(metas->values->data());
    size = metas->values->size();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_metas_get_payload(cudaipc_metas* metas, size_t index, const void** data,
                                         size_t* size) {
  return guarded([&] {
    auto& first = result_at(data);
    auto& byte_count = result_at(size);
    if (metas != nullptr && metas->split.empty()) metas->split = split_metas(metas->records);
    require(metas != nullptr && index < metas->split.size(), "There is no meta at that index");
    first = metas->split[index].payload.data();
    byte_count = metas->split[index].payload.size();
    return CUDAIPC_OK;
  });
}

void cudaipc_metas_release(cudaipc_metas* metas) {
  delete metas;
}
