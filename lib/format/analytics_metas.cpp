#include "format/analytics_metas.hpp"

#include <cfloat>
#include <cmath>

#include "base/limits.hpp"
#include "format/frame_info.hpp"

namespace cudaipc {
namespace {

struct TensorType {
  std::string_view name;
  uint32_t bits;
};

// In the order of GstTensorDataType. The gap is its type for text, whose size cannot be checked.
constexpr std::array<TensorType, 22> kTensorTypes{{
    {"int4", 4},
    {"int8", 8},
    {"int16", 16},
    {"int32", 32},
    {"int64", 64},
    {"uint4", 4},
    {"uint8", 8},
    {"uint16", 16},
    {"uint32", 32},
    {"uint64", 64},
    {"float16", 16},
    {"float32", 32},
    {"float64", 64},
    {"bfloat16", 16},
    {"", 0},
    {"bool", 8},
    {"complex64", 64},
    {"complex128", 128},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
}};

std::optional<float> float_of(const MetaValue& value) {
  if (value.type == MetaType::UInt64) return static_cast<float>(value.unsigned_integer);
  if (value.is_integer()) return static_cast<float>(value.integer);
  if (!value.is_real() || (std::isfinite(value.real) && std::abs(value.real) > FLT_MAX)) return {};
  return static_cast<float>(value.real);
}

float float_field(const MetaFields& fields, const char* key, float if_missing) {
  const MetaValue* value = fields.find(key);
  const auto number = value != nullptr ? float_of(*value) : if_missing;
  if (!number) fields.must_be(key, "a number that a float can hold");
  return *number;
}

uint64_t time_field(const MetaFields& fields, const char* key, uint64_t if_missing) {
  const MetaValue* value = fields.find(key);
  if (value == nullptr) return if_missing;
  return value->type == MetaType::Null ? kNone : fields.unsigned_integer(key, kNone - 1);
}

template <typename Accepts>
std::span<const MetaValue> array_field(const MetaFields& fields, const char* key,
                                       std::string_view wanted, const Accepts& accepts) {
  const MetaValue& array = fields.get(key);
  if (array.type != MetaType::Array || !std::ranges::all_of(array.items(), accepts)) {
    fields.must_be(key, wanted);
  }
  return array.items();
}

// Gives `read` the fields of each structure in an array, and returns what it makes of them.
template <typename Read>
auto read_each(const MetaFields& fields, const char* key, const Read& read) {
  const auto items = array_field(fields, key, "a list of dicts", [](const MetaValue& item) {
    return item.type == MetaType::Structure;
  });
  std::vector<decltype(read(fields))> results;
  results.reserve(items.size());
  const MetaPath array_path{&fields.path(), key};
  for (const MetaValue& item : items) {
    const MetaPath item_path{&array_path, nullptr, results.size()};
    results.push_back(read(MetaFields(item, fields.role(), item_path)));
  }
  return results;
}

DetectionFields read_detection(const MetaFields& fields) {
  fields.expect({"x", "y", "width", "height"}, {"label", "rotation", "confidence"});
  const auto pixels = [&](const char* key) {
    return static_cast<int32_t>(fields.integer(key, INT32_MIN, INT32_MAX));
  };
  return {fields.optional_text("label"),
          pixels("x"),
          pixels("y"),
          pixels("width"),
          pixels("height"),
          float_field(fields, "rotation", 0),
          float_field(fields, "confidence", 1)};
}

ClassificationFields read_classification(const MetaFields& fields) {
  fields.expect({"labels", "confidences"});
  ClassificationFields classes;
  classes.labels = array_field(fields, "labels", "a list of texts",
                               [](const MetaValue& item) { return item.type == MetaType::String; });
  constexpr std::string_view kWanted = "a list with a number for each label";
  for (const MetaValue& number : array_field(fields, "confidences", kWanted, [](const auto& item) {
         return float_of(item).has_value();
       })) {
    classes.confidences.push_back(*float_of(number));
  }
  if (classes.confidences.size() != classes.labels.size()) fields.must_be("confidences", kWanted);
  return classes;
}

TrackingFields read_tracking(const MetaFields& fields) {
  fields.expect({"id"}, {"first-seen", "last-seen", "lost"});
  TrackingFields track;
  track.id = fields.unsigned_integer("id", UINT64_MAX);
  track.first_seen = time_field(fields, "first-seen", kNone);
  track.last_seen = time_field(fields, "last-seen", track.first_seen);
  if (const MetaValue* lost = fields.find("lost")) {
    if (lost->type != MetaType::Boolean) fields.must_be("lost", "True or False");
    track.lost = lost->integer != 0;
  }
  return track;
}

decltype(AnalyticsFields::entries)::value_type read_entry(const MetaFields& fields) {
  if (same_name(fields.name(), DetectionFields::kName)) return read_detection(fields);
  if (same_name(fields.name(), ClassificationFields::kName)) return read_classification(fields);
  if (same_name(fields.name(), TrackingFields::kName)) return read_tracking(fields);
  fields.refuse("__name__", "must be 'detection', 'classification' or 'tracking'");
}

uint32_t read_tensor_type(const MetaFields& fields) {
  const MetaValue& given = fields.get("type");
  if (given.type == MetaType::String && given.count > 0) {
    const auto found = std::ranges::find(kTensorTypes, given.text(), &TensorType::name);
    if (found != kTensorTypes.end()) return static_cast<uint32_t>(found - kTensorTypes.begin());
  }
  fields.must_be("type", "the name of an element type, such as 'float32' or 'uint8'");
}

// Elements downstream read as many bytes as the dimensions call for, without checking.
void check_tensor_size(const MetaFields& fields, const TensorFields& tensor) {
  // To GStreamer, a 0 may also stand for a dimension that follows from the size.
  if (std::ranges::find(tensor.dims, size_t{0}) != tensor.dims.end()) return;
  uint64_t bits = kTensorTypes.at(tensor.type).bits;
  bool overflows = false;
  for (const size_t length : tensor.dims) overflows |= __builtin_mul_overflow(bits, length, &bits);
  if (overflows) fields.must_be("dims", "the shape of the data");
  const uint64_t bytes = bits / 8 + (bits % 8 != 0 ? 1 : 0);
  if (tensor.data.size() != bytes) {
    fields.must_be("data", std::to_string(bytes) + " bytes, for this type and these dims");
  }
}

TensorFields read_tensor(const MetaFields& fields) {
  fields.expect({"type", "dims", "data"}, {"id", "order"});
  TensorFields tensor;
  tensor.id = fields.optional_text("id");
  tensor.type = read_tensor_type(fields);
  static const std::string wanted_dims =
      "a list of 1 to " + std::to_string(limits::kTensorRank) + " integers, none negative";
  const auto dims = array_field(fields, "dims", wanted_dims, [](const MetaValue& item) {
    return item.is_integer() && item.integer >= 0;
  });
  if (dims.empty() || dims.size() > limits::kTensorRank) fields.must_be("dims", wanted_dims);
  for (const MetaValue& length : dims) tensor.dims.push_back(length.unsigned_integer);
  if (const MetaValue* order = fields.optional_text("order")) {
    tensor.column_major = order->text() == kColumnMajor;
    if (!tensor.column_major && order->text() != kRowMajor) {
      fields.must_be("order", "'row-major' or 'column-major'");
    }
  }
  const MetaValue& data = fields.get("data");
  if (data.type != MetaType::Buffer) fields.must_be("data", "bytes", ": use tobytes()");
  tensor.data = data.bytes();
  check_tensor_size(fields, tensor);
  return tensor;
}

}  // namespace

std::string_view tensor_type_name(uint32_t type) {
  return type < kTensorTypes.size() ? kTensorTypes[type].name : "";
}

AnalyticsFields read_analytics_fields(const MetaFields& fields) {
  fields.expect({"entries"}, {"relations"});
  const MetaValue& entries = fields.get("entries");
  if (entries.type == MetaType::Array && entries.count > kMaxAnalyticsEntries) {
    fields.must_be("entries", "a list of up to " + std::to_string(kMaxAnalyticsEntries) + " dicts");
  }
  AnalyticsFields results;
  results.entries = read_each(fields, "entries", read_entry);
  if (fields.find("relations") == nullptr) return results;
  results.relations = read_each(fields, "relations", [&](const MetaFields& relation) {
    relation.expect({"from", "to", "type"});
    const auto position = [&](const char* key) {
      return static_cast<uint32_t>(
          relation.integer(key, 0, int64_t{entries.count} - 1, " (a position in 'entries')"));
    };
    return RelationFields{
        position("from"), position("to"),
        static_cast<uint32_t>(relation.integer("type", 1, UINT8_MAX, " (GstAnalyticsRelTypes)"))};
  });
  return results;
}

std::vector<TensorFields> read_tensor_meta_fields(const MetaFields& fields) {
  fields.expect({"tensors"});
  return read_each(fields, "tensors", read_tensor);
}

}  // namespace cudaipc
