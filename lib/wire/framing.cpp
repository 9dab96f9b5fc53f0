#include "wire/framing.hpp"

#include "base/limits.hpp"

namespace cudaipc::wire {
namespace {

constexpr uint32_t kMagic = 0xC0DA10C0;
constexpr size_t kHeaderBytes = 9;

}  // namespace

std::optional<Message> first_message(std::span<const std::byte> input) {
  if (input.size() < kHeaderBytes) return std::nullopt;
  Type type{};
  uint32_t size = 0;
  uint32_t magic = 0;
  ByteReader{input}(type, size, magic);
  if (magic != kMagic) throw_malformed("a message has the wrong magic number");
  if (size > limits::kMessageBytes) {
    throw_malformed("a message of " + byte_count_text(size) + " is past the limit of " +
                    byte_count_text(limits::kMessageBytes));
  }
  // Stock sends this message's fd with one more byte, which the size does not count.
  const size_t wire_size = kHeaderBytes + size + (type == Type::HaveMmapData ? 1 : 0);
  if (input.size() < wire_size) return std::nullopt;
  return Message{type, input.subspan(kHeaderBytes, size), wire_size};
}

Bytes frame_message(Type type, std::span<const std::byte> payload) {
  Bytes bytes;
  bytes.reserve(kHeaderBytes + payload.size());
  ByteWriter writer(bytes);
  writer(type, static_cast<uint32_t>(payload.size()), kMagic);
  writer.raw(payload.data(), payload.size());
  return bytes;
}

}  // namespace cudaipc::wire
