#include "cudaipc/meta/metas.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <string>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "cudaipc/common/refs.hpp"
#include "cudaipc/meta/frame_id_meta.hpp"
#include "cudaipc/meta/from_tree.hpp"
#include "cudaipc/meta/meta_codec.hpp"
#include "cudaipc/meta/peer_text.hpp"
#include "cudaipc/meta/to_tree.hpp"
#include "format/builtin_metas.hpp"
#include "format/meta_records.hpp"

namespace cudaipc::gst {
namespace {

[[noreturn]] void skip(const char* reason) {
  throw Error(Errc::InvalidArgument, reason);
}

const MetaCodec* codec_for(const GstMetaInfo* info, std::span<const MetaCodec> codecs) {
  const auto found = std::ranges::find(codecs, info, &MetaCodec::info);
  return found != codecs.end() ? &*found : nullptr;
}

const MetaCodec* codec_named(const char* name) {
  for (const auto codecs : {video_meta_codecs(), analytics_meta_codecs()}) {
    for (const MetaCodec& codec : codecs) {
      if (std::strcmp(codec.name, name) == 0) return &codec;
    }
  }
  return nullptr;
}

bool describes_memory(GType api) {
  static const GQuark memory = g_quark_from_static_string(GST_META_TAG_MEMORY_STR);
  static const GQuark reference = g_quark_from_static_string(GST_META_TAG_MEMORY_REFERENCE_STR);
  return api == GST_VIDEO_META_API_TYPE || gst_meta_api_type_has_tag(api, memory) ||
         gst_meta_api_type_has_tag(api, reference);
}

// Writes one buffer's metas into its caller's bytes. It lives within one call.
class MetaWriter {
 public:
  explicit MetaWriter(Bytes& out) : records_(out, TextStyle::Compact) {}

  // A stock source stops at the first record that it does not know, so those with a codec go after
  // the others. Tensors go last of all, so that they never take the room of a smaller meta.
  SkippedMetas write_all(GstBuffer* buffer) {
    bool any_has_codec = false;
    for_each_meta(buffer, [&](GstMeta* meta) {
      const bool has_codec = codec_for(meta->info, video_meta_codecs()) != nullptr ||
                             codec_for(meta->info, analytics_meta_codecs()) != nullptr;
      any_has_codec |= has_codec;
      if (has_codec || meta->info == frame_id_meta_info()) return;
      if (!describes_memory(meta->info->api)) write(meta, nullptr);
    });
    if (any_has_codec) write_those_with_codecs(buffer);
    records_.finish();
    return std::move(skipped_);
  }

 private:
  template <typename Visit>
  static void for_each_meta(GstBuffer* buffer, const Visit& visit) {
    gpointer state = nullptr;
    while (GstMeta* meta = gst_buffer_iterate_meta(buffer, &state)) visit(meta);
  }

  void write_those_with_codecs(GstBuffer* buffer) {
    for_each_meta(buffer, [&](GstMeta* meta) {
      if (const MetaCodec* codec = codec_for(meta->info, video_meta_codecs())) write(meta, codec);
    });
    for (const MetaCodec& codec : analytics_meta_codecs()) {
      for_each_meta(buffer, [&](GstMeta* meta) {
        if (meta->info == codec.info) write(meta, &codec, true);
      });
    }
  }

  void write(GstMeta* meta, const MetaCodec* codec, bool warns = false) {
    try {
      if (!add(meta, codec)) {
        skip("A frame's metas may take 1 MiB as text, and it does not fit: send less of it");
      }
    } catch (const Error& error) {
      const auto text = [&] {
        return std::string("Left out a ") + g_type_name(meta->info->type) + ". " + error.what();
      };
      CUDAIPC_LOG(Meta, Debug, text());
      ++skipped_.count;
      if (warns) skipped_.warnings[codec->name] = text();
    }
  }

  // Returns whether it fits.
  bool add(GstMeta* meta, const MetaCodec* codec) {
    MetaArena arena;
    if (codec != nullptr) {
      return records_.add_structure(
          MetaValue::of_structure(codec->name, codec->write(meta, arena, skipped_)));
    }
    if (gst_meta_info_is_custom(meta->info)) {
      MetaValue tree =
          to_tree(gst_custom_meta_get_structure(reinterpret_cast<GstCustomMeta*>(meta)), arena);
      tree.name = g_type_name(meta->info->type);
      return records_.add_structure(tree);
    }
    const Ref<GByteArray> record(g_byte_array_new());
    if (meta->info->serialize_func == nullptr || !gst_meta_serialize_simple(meta, record.get())) {
      skip("GStreamer cannot serialise it");
    }
    return records_.add_record(std::as_bytes(std::span(record->data, record->len)));
  }

  MetaListWriter records_;
  SkippedMetas skipped_;
};

bool is_free_type_name(const std::string& name) {
  return is_valid_meta_name(name) && !is_reserved_meta_name(name) &&
         g_type_from_name(name.c_str()) == G_TYPE_INVALID &&
         g_type_from_name((name + "-api").c_str()) == G_TYPE_INVALID;
}

// Finds the meta called `name`. If there is none and `may_register` is set, registers a custom one.
// GStreamer publishes a custom meta before it marks it as custom, so look-ups take the lock too.
const GstMetaInfo* find_meta(const char* name, bool may_register) {
  static std::mutex mutex;
  static size_t registered = 0;
  const std::lock_guard lock(mutex);
  // GStreamer registers these on first use, and cannot find them by name before that.
  gst_ancillary_meta_get_info();
  gst_parent_buffer_meta_get_info();
  gst_protection_meta_get_info();
  gst_reference_timestamp_meta_get_info();
  const GstMetaInfo* info = gst_meta_get_info(name);
  if (info != nullptr || !may_register || registered == kMaxCustomMetaNames ||
      !is_free_type_name(name)) {
    return info;
  }
  ++registered;
  std::array<const gchar*, 1> no_tags{};
  return gst_meta_register_custom(name, no_tags.data(), nullptr, nullptr, nullptr);
}

// Adds one frame's records to its buffer. It lives within one call.
class MetaReader {
 public:
  explicit MetaReader(GstBuffer* buffer) : buffer_(buffer) {}

  // Throws Errc::InvalidArgument.
  void read(const MetaRecord& record) {
    MetaArena arena;
    const bool may_be_structure = record.version == 0 || record.is_binary_structure();
    const auto tree = may_be_structure ? record.structure(arena) : std::nullopt;
    if (tree) return read_structure(*tree, record);
    if (record.name.empty() || record.structure_text()) skip("It is malformed");
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a NUL follows the name.
    const char* name = record.name.data();
    if (codec_named(name) != nullptr) skip("It is not a structure");
    const GstMetaInfo* info = info_named(name, false);
    if (gst_meta_info_is_custom(info)) skip("It is not a structure");
    if (info != GST_REFERENCE_TIMESTAMP_META_INFO) return deserialize(record);
    // GStreamer would parse the caps in this one unchecked.
    const auto time = read_reference_timestamp_record(record);
    if (!time) skip("It is malformed");
    add_reference_timestamp(*time);
  }

 private:
  void read_structure(const MetaValue& tree, const MetaRecord& record) {
    const MetaPath path{nullptr, tree.name};
    check_structure(tree, MetaRole::Source, path);
    const MetaFields fields(tree, MetaRole::Source, path);
    if (const MetaCodec* codec = codec_named(tree.name)) return codec->read(fields, buffer_);
    const GstMetaInfo* info = info_named(tree.name, true);
    if (gst_meta_info_is_custom(info)) return add_custom(info, tree);
    if (info == GST_REFERENCE_TIMESTAMP_META_INFO) {
      return add_reference_timestamp(read_reference_timestamp_fields(fields));
    }
    if (record.is_binary_structure()) skip("In this process, that name is not a custom meta's");
    // Its own deserialiser may hand the text to GStreamer's parser, so it must be plain data.
    structure_from_tree(tree);
    deserialize(record);
  }

  const GstMetaInfo* info_named(const char* name, bool may_register) {
    if (last_info_ != nullptr && last_name_ == name) return last_info_;
    const GstMetaInfo* info = find_meta(name, may_register);
    if (info == nullptr) skip("This process has no such meta, and cannot register it");
    // An audio meta lays out memory too, though it has no tag that says so.
    if (describes_memory(info->api) || same_name(name, "GstAudioMeta")) {
      skip("It describes the producer's memory");
    }
    last_name_ = name;
    return last_info_ = info;
  }

  void add_custom(const GstMetaInfo* info, const MetaValue& tree) {
    GstMeta* meta = gst_buffer_add_meta(buffer_, info, nullptr);
    if (meta == nullptr) skip("GStreamer would not add it");
    try {
      set_fields_from_tree(gst_custom_meta_get_structure(reinterpret_cast<GstCustomMeta*>(meta)),
                           tree);
    } catch (...) {
      gst_buffer_remove_meta(buffer_, meta);
      throw;
    }
  }

  void add_reference_timestamp(const ReferenceTimestampFields& time) {
    if (!GST_CLOCK_TIME_IS_VALID(time.timestamp)) skip("It has no time");
    [[maybe_unused]] GstReferenceTimestampMeta* meta = gst_buffer_add_reference_timestamp_meta(
        buffer_, caps_from_text(time.reference).get(), time.timestamp, time.duration);
#if GST_CHECK_VERSION(1, 28, 0)
    if (!time.info.empty()) meta->info = parse_structure(time.info).release();
#endif
  }

  void deserialize(const MetaRecord& record) {
    guint32 consumed = 0;
    if (gst_meta_deserialize(buffer_, reinterpret_cast<const guint8*>(record.whole.data()),
                             record.whole.size(), &consumed) == nullptr) {
      skip("GStreamer cannot deserialise it");
    }
  }

  GstBuffer* buffer_;
  std::string last_name_;
  const GstMetaInfo* last_info_ = nullptr;
};

}  // namespace

SkippedMetas write_metas(GstBuffer* buffer, Bytes& out) {
  return MetaWriter(out).write_all(buffer);
}

unsigned read_metas(std::span<const std::byte> metas, GstBuffer* buffer) {
  std::vector<MetaRecord> records;
  try {
    if (metas.size() > limits::kMetaBytes) skip("They are too large");
    records = split_metas(metas);
  } catch (const Error& error) {
    CUDAIPC_LOG(Meta, Debug, std::string("Left out all of a peer's metas. ") + error.what());
    return 1;  // There is no telling how many there were.
  }
  MetaReader reader(buffer);
  unsigned skipped = 0;
  for (const MetaRecord& record : records) {
    try {
      reader.read(record);
    } catch (const Error& error) {
      CUDAIPC_LOG(Meta, Debug,
                  "Left out a peer's meta " + printable(record.name) + ". " + error.what());
      ++skipped;
    }
  }
  return skipped;
}

}  // namespace cudaipc::gst
