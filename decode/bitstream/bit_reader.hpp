#pragma once

#include <cstdint>
#include <string_view>

namespace cudaipc::decode {

inline uint8_t byte_at(std::string_view bytes, size_t at) {
  return at < bytes.size() ? static_cast<uint8_t>(bytes[at]) : 0;
}

inline uint64_t big_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

// Reads the fields of an H.264 or HEVC header, leaving out its emulation prevention bytes. Bits
// past the end read as zeros. It is a view, for one thread.
class BitReader {
 public:
  explicit BitReader(std::string_view bytes) : bytes_(bytes) {}

  // Of more than 32 bits, only the last are given.
  uint32_t bits(unsigned count) {
    uint32_t value = 0;
    for (; count > 0; --count) value = value << 1 | bit();
    return value;
  }

  uint32_t exp_golomb() {
    unsigned zeros = 0;
    while (zeros < 31 && bit() == 0) ++zeros;
    return (1U << zeros) - 1 + bits(zeros);
  }

 private:
  uint32_t bit() {
    if (bits_left_ == 0) {
      if (zero_bytes_ >= 2 && byte_at(bytes_, next_) == 3) {
        ++next_;
        zero_bytes_ = 0;
      }
      current_ = byte_at(bytes_, next_++);
      zero_bytes_ = current_ == 0 ? zero_bytes_ + 1 : 0;
      bits_left_ = 8;
    }
    return current_ >> --bits_left_ & 1;
  }

  std::string_view bytes_;
  size_t next_ = 0;
  unsigned current_ = 0;
  unsigned bits_left_ = 0;
  unsigned zero_bytes_ = 0;
};

}  // namespace cudaipc::decode
