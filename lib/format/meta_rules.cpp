#include "format/meta_rules.hpp"

#include <cfloat>
#include <cmath>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace cudaipc {
namespace {

std::string path_text(const MetaPath& path) {
  return (path.parent != nullptr ? path_text(*path.parent) : "meta") + '[' +
         (path.key != nullptr ? quoted_name(path.key) : std::to_string(path.index)) + ']';
}

bool is_utf8_without_nul(std::string_view text) {
  constexpr std::array<uint32_t, 4> kLeastCode{1, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    uint32_t code = static_cast<uint8_t>(text[at++]);
    if (code >= 1 && code < 0x80) continue;
    if (code < 0xc0 || code >= 0xf8) return false;
    const size_t following = code < 0xe0 ? 1 : code < 0xf0 ? 2 : 3;
    if (following > text.size() - at) return false;
    code &= 0x3fU >> following;
    for (const size_t end = at + following; at < end; ++at) {
      if ((text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    if (code < kLeastCode.at(following) || code > 0x10ffff || (code & ~0x7ffU) == 0xd800) {
      return false;
    }
  }
  return true;
}

bool is_rising_range(const MetaValue& range) {
  if (range.count != 2) return false;
  const MetaValue& low = range.children[0];
  const MetaValue& high = range.children[1];
  if (low.type != high.type) return false;
  if (low.type == MetaType::Int) return low.integer < high.integer;
  if (low.type == MetaType::Double) return low.real < high.real;
  return low.type == MetaType::Fraction &&
         int64_t{low.fraction.numerator} * high.fraction.denominator <
             int64_t{high.fraction.numerator} * low.fraction.denominator;
}

// Walks one structure. It lives within one call.
class Checker {
 public:
  explicit Checker(MetaRole role) : publishing_(role == MetaRole::Publisher) {}

  void structure(const MetaValue& value, const MetaPath& path, unsigned depth) {
    if (value.count > kMaxStructureFields) {
      refuse_meta(path, "a dict may have " + std::to_string(kMaxStructureFields) +
                            " keys at most: use a list");
    }
    check_name(value.name, path);
    const std::string_view name = value.name;
    if (name.starts_with("video/x-raw-") || name.starts_with("audio/x-raw-")) {
      refuse_meta(
          path, "GStreamer takes " + quoted_name(name) + " for obsolete caps: choose another name");
    }
    const bool is_tag_list = name == "taglist";
    for (const MetaValue& field : value.items()) {
      // Most fields are integers, and a parser has checked all that there is to check of those.
      if (!publishing_ && field.is_integer()) continue;
      if (publishing_) check_name(field.key, path);
      const MetaPath field_path{&path, field.key};
      if (is_tag_list &&
          (field.type == MetaType::Null || (field.type == MetaType::String && field.count == 0))) {
        refuse_meta(field_path, "a taglist cannot hold None or empty text: leave it out");
      }
      any(field, field_path, depth + 1);
    }
  }

  // The checks that only a caller's own tree needs, since no parser makes such a one.
  void shape(const MetaValue& value, const MetaPath& path, unsigned depth) {
    if (!publishing_) return;
    if (depth > kMaxPublishedMetaDepth) {
      refuse_meta(path, "a meta may nest " + std::to_string(kMaxPublishedMetaDepth) +
                            " levels deep at most: flatten it");
    }
    if (value.type > MetaType::Range) refuse_meta(path, "its type is unknown: set one");
    if (!value.fits_its_type()) refuse_meta(path, "its type cannot hold this number: use another");
    if (value.type < MetaType::String) return;
    if (value.count > 0 && value.data == nullptr) {
      refuse_meta(path, "it has a count, but its pointer is NULL");
    }
    spend(value.count, path);
    if (value.type == MetaType::String && value.name != nullptr && *value.name != '\0') {
      check_name(value.name, path);
    }
  }

 private:
  // Values may share their items, so a small tree can stand for a huge one.
  void spend(size_t bytes, const MetaPath& path) {
    least_text_bytes_ += bytes;
    if (least_text_bytes_ > limits::kMetaBytes) {
      const MetaPath* meta = &path;
      while (meta->parent != nullptr) meta = meta->parent;
      refuse_metas_as_too_large(*meta);
    }
  }

  void check_name(const char* name, const MetaPath& path) {
    if (name == nullptr) refuse_meta(path, "a name or a key is NULL: set it");
    if (is_ascii_letter(*name)) {
      if (!publishing_) return;
      const char* end = name;
      while (is_word_letter(*end)) ++end;
      if (*end == '\0') return spend(end - name, path);
    }
    refuse_meta(path, quoted_name(name) +
                          " cannot be a key or a name: start it with an ASCII letter, and go on "
                          "with letters, digits and _+/:.-");
  }

  void any(const MetaValue& value, const MetaPath& path, unsigned depth) {
    shape(value, path, depth);
    if (value.type == MetaType::Float) {
      if (std::isfinite(value.real) && std::abs(value.real) > FLT_MAX) {
        refuse_meta(path, "a float cannot hold this number: make it a double");
      }
    } else if (value.type == MetaType::String) {
      if (!is_utf8_without_nul(value.text())) {
        refuse_meta(path, "text must be Unicode with no NUL: attach it as bytes");
      }
    } else if (value.type == MetaType::Structure) {
      structure(value, path, depth);
    } else if (value.has_items()) {
      collection(value, path, depth);
    }
  }

  void collection(const MetaValue& value, const MetaPath& path, unsigned depth) {
    for (size_t index = 0; index < value.count; ++index) {
      const MetaPath item_path{&path, nullptr, index};
      any(value.children[index], item_path, depth + 1);
      if (value.children[index].type == MetaType::Null) {
        refuse_meta(item_path, "GStreamer cannot hold None in a meta's list: leave it out");
      }
    }
    // A peer's text may spell the ends in ways that only GStreamer reads, so a source checks later.
    if (publishing_ && value.type == MetaType::Range && !is_rising_range(value)) {
      refuse_meta(path, "a range is two ints, doubles or fractions, the lower first");
    }
  }

  bool publishing_;
  size_t least_text_bytes_ = 0;
};

}  // namespace

void refuse_meta(const MetaPath& path, std::string_view problem) {
  throw Error(Errc::InvalidArgument, path_text(path) + ": " + std::string(problem));
}

void refuse_metas_as_too_large(const MetaPath& path) {
  refuse_meta(path, "a frame's metas may take " + std::to_string(limits::kMetaBytes >> 20) +
                        " MiB at most: send large data as frames of its own");
}

std::string quoted_name(std::string_view name) {
  return '\'' + printable(name) + '\'';
}

void check_structure(const MetaValue& structure, MetaRole role, const MetaPath& path) {
  Checker checker(role);
  checker.shape(structure, path, 0);
  checker.structure(structure, path, 0);
}

bool is_valid_meta_name(std::string_view name) {
  return name.size() >= 3 && name.size() <= 128 && is_ascii_letter(name[0]) && is_word(name) &&
         name.find_first_of("/:.") == std::string_view::npos;
}

bool is_reserved_meta_name(std::string_view name) {
  constexpr std::array<std::string_view, 8> kLibraries{
      "GstVideo", "GstAudio", "GstAnalytics", "GstCuda", "GstGL", "GstNet", "GstRTP", "GstTensor"};
  constexpr std::array<std::string_view, 17> kTypes{"GstAncillaryMeta",
                                                    "GstParentBufferMeta",
                                                    "GstProtectionMeta",
                                                    "void",
                                                    "gchar",
                                                    "guchar",
                                                    "gint",
                                                    "guint",
                                                    "gint64",
                                                    "guint64",
                                                    "glong",
                                                    "gulong",
                                                    "gboolean",
                                                    "gchararray",
                                                    "gdouble",
                                                    "gfloat",
                                                    "gpointer"};
  const bool like_glib = name.size() >= 3 && name[0] == 'G' && name[1] >= 'A' && name[1] <= 'Z' &&
                         name[2] >= 'a' && name[2] <= 'z';
  // GStreamer registers a second type for each custom meta, with "-api" after its name.
  return std::ranges::any_of(kLibraries, [&](auto prefix) { return name.starts_with(prefix); }) ||
         std::ranges::find(kTypes, name) != kTypes.end() || name.ends_with("-api") ||
         ((like_glib || name.starts_with("Gst")) && !name.ends_with("Meta"));
}

}  // namespace cudaipc
