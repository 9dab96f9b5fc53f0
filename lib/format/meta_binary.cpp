#include "format/meta_binary.hpp"

#include <cstring>

#include "base/limits.hpp"

namespace cudaipc {
namespace {

// Each of these is written as one byte, which is its place here, counted from 1. The list is part
// of the protocol: a change needs a new feature bit.
constexpr std::array kCommonNames{
    "x",     "y",          "width",     "height", "type",
    "id",    "parent-id",  "params",    "fields", "GstVideoRegionOfInterestMeta",
    "label", "confidence", "detection", "score",
};
static_assert(kCommonNames.size() < '+', "A word's first letter must not look like a place");

// For each first letter, the index of the first common name that has it, or else their count.
constexpr auto kFirstNameWithLetter = [] {
  std::array<uint8_t, 256> first{};
  first.fill(kCommonNames.size());
  for (size_t index = kCommonNames.size(); index-- > 0;) {
    first[static_cast<uint8_t>(*kCommonNames[index])] = static_cast<uint8_t>(index);
  }
  return first;
}();

// The type byte of a String that has a name.
constexpr uint8_t kNamedString = 15;

uint64_t to_zigzag(int64_t number) {
  return static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63);
}

int64_t from_zigzag(uint64_t bits) {
  return static_cast<int64_t>(bits >> 1 ^ (0 - (bits & 1)));
}

// Appends a tree to its caller's bytes. It lives within one call.
class Encoder {
 public:
  explicit Encoder(Bytes& out) : out_(out) {}

  void structure(const MetaValue& value) {
    name(value.name);
    varint(value.count);
    for (const MetaValue& field : value.items()) {
      name(field.key);
      typed(field);
    }
  }

  [[gnu::noinline]] void flush() {
    out_.insert(out_.end(), pending_.data(), pending_.data() + pending_size_);
    pending_size_ = 0;
  }

 private:
  void byte(uint64_t bits) {
    if (pending_size_ == pending_.size()) flush();
    pending_[pending_size_++] = static_cast<std::byte>(bits);
  }

  void raw(const void* data, size_t size) {
    const auto* first = static_cast<const std::byte*>(data);
    if (size <= pending_.size() - pending_size_) {
      std::copy_n(first, size, pending_.data() + pending_size_);
      pending_size_ += size;
      return;
    }
    flush();
    out_.insert(out_.end(), first, first + size);
  }

  void varint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) byte(number | 0x80);
    byte(number);
  }

  void name(const char* text) {
    for (size_t index = kFirstNameWithLetter[static_cast<uint8_t>(*text)];
         index < kCommonNames.size(); ++index) {
      if (same_name(kCommonNames[index], text)) return byte(index + 1);
    }
    raw(text, std::strlen(text) + 1);
  }

  void typed(const MetaValue& value) {
    const bool is_named_string = value.type == MetaType::String && value.name != nullptr;
    byte(is_named_string ? kNamedString : static_cast<uint8_t>(value.type));
    switch (value.type) {
      case MetaType::Null:
        return;
      case MetaType::Boolean:
      case MetaType::UInt:
      case MetaType::UInt64:
        return varint(value.unsigned_integer);
      case MetaType::Int:
      case MetaType::Int64:
        return varint(to_zigzag(value.integer));
      case MetaType::Float:
      case MetaType::Double:
        return raw(&value.real, sizeof value.real);
      case MetaType::Fraction:
        return raw(&value.fraction, sizeof value.fraction);
      case MetaType::String:
      case MetaType::Buffer:
        if (is_named_string) name(value.name);
        varint(value.count);
        raw(value.data, value.count);
        if (value.type == MetaType::String) byte(0);
        return;
      case MetaType::Structure:
        return structure(value);
      case MetaType::Array:
      case MetaType::List:
      case MetaType::Range:
        varint(value.count);
        for (const MetaValue& item : value.items()) typed(item);
        return;
    }
  }

  Bytes& out_;
  // Most pieces are a byte or two, and the vector takes them faster all at once.
  std::array<std::byte, 256> pending_;
  size_t pending_size_ = 0;
};

struct Malformed {};

void require(bool condition) {
  if (!condition) throw Malformed{};
}

// Reads a peer's bytes into its caller's arena, and throws Malformed. It lives within one call.
class Decoder {
 public:
  Decoder(std::span<const std::byte> bytes, MetaArena& arena)
      : rest_(as_text(bytes)), arena_(arena), values_left_(bytes.size()) {}

  MetaValue whole_structure() {
    MetaValue value;
    structure(value, 0);
    require(rest_.empty());
    return value;
  }

 private:
  const char* take(uint64_t size) {
    require(size <= rest_.size());
    const char* first = rest_.data();
    rest_.remove_prefix(size);
    return first;
  }

  uint8_t byte() { return static_cast<uint8_t>(*take(1)); }

  uint64_t varint() {
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
      const uint64_t bits = byte();
      require(shift < 63 || bits <= 1);
      number |= (bits & 0x7f) << shift;
      if (bits < 0x80) return number;
    }
  }

  // It may be empty.
  const char* name() {
    const char* first = take(1);
    const size_t place = static_cast<uint8_t>(*first);
    if (place >= 1 && place <= kCommonNames.size()) return kCommonNames[place - 1];
    for (char letter = *first; letter != '\0'; letter = *take(1)) require(is_word_letter(letter));
    return first;
  }

  const char* word() {
    const char* text = name();
    require(*text != '\0');
    return text;
  }

  std::span<MetaValue> items(MetaValue& value, unsigned depth) {
    // Each value takes a byte or more, so false counts cannot claim more memory than true ones.
    const uint64_t count = varint();
    require(count <= values_left_ && (count == 0 || depth < limits::kTextNesting));
    values_left_ -= count;
    const std::span<MetaValue> values = arena_.values(count);
    value.count = static_cast<uint32_t>(count);
    value.children = values.data();
    return values;
  }

  void structure(MetaValue& value, unsigned depth) {
    value.type = MetaType::Structure;
    value.name = word();
    for (MetaValue& field : items(value, depth)) {
      field.key = word();
      typed(field, depth + 1);
    }
  }

  void typed(MetaValue& value, unsigned depth) {
    const uint8_t type = byte();
    require(type <= kNamedString);
    value.type = type == kNamedString ? MetaType::String : static_cast<MetaType>(type);
    switch (value.type) {
      case MetaType::Null:
        return;
      case MetaType::Boolean:
      case MetaType::UInt:
      case MetaType::UInt64:
        value.unsigned_integer = varint();
        return require(value.fits_its_type());
      case MetaType::Int:
      case MetaType::Int64:
        value.integer = from_zigzag(varint());
        return require(value.fits_its_type());
      case MetaType::Float:
      case MetaType::Double:
        std::memcpy(&value.real, take(sizeof value.real), sizeof value.real);
        return;
      case MetaType::Fraction:
        std::memcpy(&value.fraction, take(sizeof value.fraction), sizeof value.fraction);
        return require(value.fits_its_type());
      case MetaType::String:
      case MetaType::Buffer: {
        if (type == kNamedString) value.name = name();
        const uint64_t size = varint();
        value.data = take(size);
        value.count = static_cast<uint32_t>(size);
        return require(value.type == MetaType::Buffer || byte() == 0);
      }
      case MetaType::Structure:
        return structure(value, depth);
      case MetaType::Array:
      case MetaType::List:
      case MetaType::Range:
        for (MetaValue& item : items(value, depth)) typed(item, depth + 1);
        return;
    }
  }

  std::string_view rest_;
  MetaArena& arena_;
  size_t values_left_;
};

}  // namespace

void append_binary_structure(Bytes& out, const MetaValue& structure) {
  Encoder encoder(out);
  encoder.structure(structure);
  encoder.flush();
}

std::optional<MetaValue> parse_binary_structure(std::span<const std::byte> bytes,
                                                MetaArena& arena) {
  try {
    return Decoder(bytes, arena).whole_structure();
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

}  // namespace cudaipc
