#include "format/builtin_metas.hpp"

#include <endian.h>

#include <chrono>

#include "base/byte_codec.hpp"
#include "format/analytics_metas.hpp"
#include "format/frame_info.hpp"

namespace cudaipc {
namespace {

constexpr uint32_t kDropFrameFlag = 1;
constexpr uint32_t kInterlacedFlag = 2;

uint32_t uint_field(const MetaFields& fields, const char* key, uint32_t most = UINT32_MAX) {
  return static_cast<uint32_t>(fields.integer(key, 0, most));
}

// The rules of gst_video_time_code_is_valid(), with the remedies that it does not give.
void check_time_code_rate(const MetaFields& fields, const TimeCodeFields& code) {
  constexpr std::array<uint32_t, 5> kNtscRates{24000, 30000, 60000, 120000, 240000};  // Over 1001.
  const uint64_t fps_n = code.fps_n;
  const uint64_t fps_d = code.fps_d;
  const std::string rate = std::to_string(fps_n) + "/" + std::to_string(fps_d) + " frames a second";
  const bool is_ntsc = fps_d == 1001;
  if (is_ntsc ? std::ranges::find(kNtscRates, fps_n) == kNtscRates.end()
              : fps_n >= fps_d && fps_n % fps_d != 0) {
    fields.refuse("fps-n", "there is no time code at " + rate +
                               ": use a whole rate, or one of 24000, 30000, 60000, 120000, 240000 "
                               "over 1001");
  }
  const bool drops = (code.flags & kDropFrameFlag) != 0;
  if (drops && (!is_ntsc || fps_n == kNtscRates[0])) {
    fields.refuse("flags", "no frames are dropped at " + rate + ": clear the flag 1");
  }
  const uint64_t second = code.hours * 3600 + code.minutes * 60 + code.seconds;
  if (fps_n < fps_d && second * fps_n % fps_d != 0) {
    fields.refuse("seconds", "no frame starts then at " + rate + ": use a time at which one does");
  }
  // Drop-frame counting skips the first numbers of each minute but every tenth.
  const auto per_second = std::max<int64_t>(1, static_cast<int64_t>((fps_n + fps_d / 2) / fps_d));
  const int64_t first = drops && code.minutes % 10 != 0 && code.seconds == 0 ? per_second / 15 : 0;
  fields.integer("frames", first, per_second - 1, (" in this second at " + rate).c_str());
}

// Whether `text` has the letters of `pattern`, and any digit where that has a "0".
bool has_shape(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(text, pattern, [](char letter, char wanted) {
    return wanted == '0' ? letter >= '0' && letter <= '9' : letter == wanted;
  });
}

// Whether it is ISO 8601's "2025-01-31T00:00:00", with up to six decimals, and then a zone.
bool is_date_time(std::string_view text) {
  constexpr std::string_view kPattern = "0000-00-00T00:00:00";
  if (!has_shape(text.substr(0, kPattern.size()), kPattern)) return false;
  const auto number = [&](size_t at, size_t size = 2) {
    return std::stoi(std::string(text.substr(at, size)));
  };
  const auto date = std::chrono::year(number(0, 4)) / number(5) / number(8);
  if (number(0, 4) == 0 || !date.ok() || number(11) > 23 || number(14) > 59 || number(17) > 59) {
    return false;
  }
  text.remove_prefix(kPattern.size());
  if (text.starts_with('.')) {
    const size_t end = text.find_first_not_of("0123456789", 1);
    if (end < 2 || end > 7) return false;
    text.remove_prefix(end);
  }
  if (!text.starts_with('+') && !text.starts_with('-')) return text == "Z";
  text.remove_prefix(1);
  return (has_shape(text, "00") || has_shape(text, "0000") || has_shape(text, "00:00")) &&
         number(0) <= 23 && number(text.size() - 2) <= 59;
}

// Whether the caps are like those that name clocks: one small structure of plain fields.
bool is_clock_caps(std::string_view text) {
  constexpr size_t kMaxFields = 16;
  MetaArena arena;
  const auto caps = parse_caps_text(text, arena);
  if (!caps || caps->entries.size() != 1 || !caps->entries[0].features.empty()) return false;
  const MetaValue& structure = caps->entries[0].structure;
  try {
    check_structure(structure, MetaRole::Publisher, {});
  } catch (const Error&) {
    return false;
  }
  return structure.count <= kMaxFields &&
         std::ranges::all_of(structure.items(), [](const MetaValue& field) {
           if (field.type != MetaType::String) return field.type < MetaType::Fraction;
           return field.name == nullptr || (*field.name == '\0' && field.count > 0);
         });
}

}  // namespace

RegionFields read_region_fields(const MetaFields& fields) {
  fields.expect({"x", "y", "width", "height"}, {"type", "id", "parent-id", "params"},
                "'params', a list of dicts");
  RegionFields region;
  region.area = {uint_field(fields, "x"), uint_field(fields, "y"), uint_field(fields, "width"),
                 uint_field(fields, "height")};
  region.id = fields.optional_integer("id", INT32_MIN, INT32_MAX);
  region.parent_id = fields.optional_integer("parent-id", INT32_MIN, INT32_MAX);
  region.type = fields.optional_text("type");
  if (const MetaValue* params = fields.find("params")) {
    // GStreamer walks the list whenever it adds one.
    if (params->type != MetaType::Array || params->count > kMaxStructureFields ||
        !std::ranges::all_of(params->items(), [](const MetaValue& param) {
          return param.type == MetaType::Structure;
        })) {
      fields.must_be("params", "a list of up to " + std::to_string(kMaxStructureFields) +
                                   " dicts, such as [{'score': 0.9}]");
    }
    region.params = params->items();
  }
  return region;
}

// Elements downstream read the pixels of this rectangle without checking it.
MetaRectangle read_crop_fields(const MetaFields& fields, PictureSize picture) {
  fields.expect({"x", "y", "width", "height"});
  const std::string reason = " for the crop to lie within the " + std::to_string(picture.width) +
                             "x" + std::to_string(picture.height) + " picture";
  const auto up_to = [&](const char* key, uint32_t most) {
    return static_cast<uint32_t>(fields.integer(key, 0, most, reason.c_str()));
  };
  MetaRectangle area;
  area.x = up_to("x", picture.width);
  area.width = up_to("width", picture.width - area.x);
  area.y = up_to("y", picture.height);
  area.height = up_to("height", picture.height - area.y);
  return area;
}

CaptionFields read_caption_fields(const MetaFields& fields) {
  fields.expect({"caption-type", "data"});
  return {static_cast<uint32_t>(fields.integer("caption-type", 1, 4, " (a GstVideoCaptionType)")),
          fields.bytes("data")};
}

UserDataFields read_user_data_fields(const MetaFields& fields) {
  fields.expect({"uuid", "data"});
  const MetaValue& uuid = fields.get("uuid");
  if (uuid.type != MetaType::Buffer || uuid.count != 16) {
    fields.must_be("uuid", "16 bytes, such as a uuid.UUID's .bytes");
  }
  return {uuid.bytes(), fields.bytes("data")};
}

TimeCodeFields read_time_code_fields(const MetaFields& fields) {
  fields.expect({"hours", "minutes", "seconds", "frames", "fps-n", "fps-d"},
                {"field-count", "flags", "latest-daily-jam"});
  TimeCodeFields code;
  code.hours = uint_field(fields, "hours", 23);
  code.minutes = uint_field(fields, "minutes", 59);
  code.seconds = uint_field(fields, "seconds", 59);
  if (fields.find("field-count") != nullptr)
    code.field_count = uint_field(fields, "field-count", 2);
  if (fields.find("flags") != nullptr) {
    code.flags = uint_field(fields, "flags", kDropFrameFlag | kInterlacedFlag);
  }
  code.fps_n =
      static_cast<uint32_t>(fields.integer("fps-n", fields.publishing() ? 1 : 0, INT32_MAX));
  code.fps_d = static_cast<uint32_t>(fields.integer("fps-d", 1, INT32_MAX));
  if (fields.publishing()) check_time_code_rate(fields, code);
  code.frames = uint_field(fields, "frames");
  const MetaValue* jam = fields.find("latest-daily-jam");
  if (jam != nullptr && jam->type == MetaType::String) code.latest_daily_jam = jam;
  if (fields.publishing() && jam != nullptr && jam->type != MetaType::Null &&
      (jam->type != MetaType::String || !is_date_time(jam->text()))) {
    fields.must_be("latest-daily-jam", "a time with its zone, such as '2025-01-31T00:00:00Z'");
  }
  return code;
}

ReferenceTimestampFields read_reference_timestamp_fields(const MetaFields& fields) {
  fields.expect({"reference", "timestamp"}, {"duration"});
  ReferenceTimestampFields time;
  time.timestamp = fields.unsigned_integer("timestamp", kNone - 1);
  const MetaValue* duration = fields.find("duration");
  if (duration != nullptr && duration->type != MetaType::Null) {
    if (fields.publishing()) {
      time.duration = fields.unsigned_integer("duration", kNone - 1);
    } else if (duration->type == MetaType::UInt64 ||
               fields.optional_integer("duration", 0, INT64_MAX)) {
      time.duration = duration->unsigned_integer;
    }
  }
  const MetaValue& reference = fields.get("reference");
  if (reference.type != MetaType::String ||
      (fields.publishing() && !is_clock_caps(reference.text()))) {
    fields.must_be("reference",
                   "caps of text, integers and booleans, such as 'timestamp/x-ntp, port=(int)123'");
  }
  time.reference = reference.text();
  return time;
}

std::optional<ReferenceTimestampFields> read_reference_timestamp_record(const MetaRecord& record) {
  std::array<uint64_t, 2> times{};
  if (record.version != 0 || record.payload.size() <= sizeof times ||
      record.payload.back() != std::byte{0}) {
    return std::nullopt;
  }
  ByteReader reader(record.payload);
  reader(times);
  std::string_view texts = as_text(reader.rest());
  texts.remove_suffix(1);
  const size_t caps_end = texts.find('\0');
  return ReferenceTimestampFields{
      texts.substr(0, caps_end), le64toh(times[0]), le64toh(times[1]),
      caps_end == std::string_view::npos ? std::string_view() : texts.substr(caps_end + 1)};
}

bool check_builtin_meta(std::string_view name, const MetaFields& fields, PictureSize picture) {
  if (name == kRegionMetaName) {
    read_region_fields(fields);
  } else if (name == kCropMetaName) {
    read_crop_fields(fields, picture);
  } else if (name == kCaptionMetaName) {
    read_caption_fields(fields);
  } else if (name == kUserDataMetaName) {
    read_user_data_fields(fields);
  } else if (name == kTimeCodeMetaName) {
    read_time_code_fields(fields);
  } else if (name == kReferenceTimestampMetaName) {
    read_reference_timestamp_fields(fields);
  } else if (name == kRelationMetaName) {
    read_analytics_fields(fields);
  } else if (name == kTensorMetaName) {
    read_tensor_meta_fields(fields);
  } else {
    return false;
  }
  return true;
}

}  // namespace cudaipc
