#include "wire/stock.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace cudaipc::wire::stock {
namespace {

void name_fields(auto& io, auto& allocation) {
  if (allocation.mmap) {
    io(allocation.fd_number);
  } else {
    io(allocation.handle);
  }
}

}  // namespace

Bytes encode(const Have& have) {
  Bytes payload;
  ByteWriter writer(payload);
  writer(have.clock_time, static_cast<uint32_t>(have.layout.size), have.mapped_size,
         have.layout.stride[0]);
  for (const uint64_t offset : have.layout.offset) writer(static_cast<uint32_t>(offset));
  name_fields(writer, have.allocation);
  writer(have.caps.empty() ? have.caps : have.caps + '\0', have.metas);
  return frame_message(have.allocation.mmap ? Type::HaveMmapData : Type::HaveData, payload);
}

Have decode_have(const Message& message) {
  Have have;
  ByteReader reader(message.payload);
  uint32_t size = 0;
  uint32_t pitch = 0;
  std::array<uint32_t, kMaxPlanes> offsets{};
  reader(have.clock_time, size, have.mapped_size, pitch, offsets);
  have.layout.size = size;
  have.layout.stride.fill(pitch);
  std::ranges::copy(offsets, have.layout.offset.begin());

  have.allocation.mmap = message.type == Type::HaveMmapData;
  name_fields(reader, have.allocation);
  reader(have.caps, have.metas);
  if (!have.caps.empty()) {
    if (have.caps.back() != '\0') throw_malformed("the caps have no end");
    have.caps.pop_back();
  }
  if (have.caps.size() > limits::kCapsBytes) throw_malformed("the caps are past their limit");
  if (have.metas.size() > limits::kMetaBytes)
    throw_malformed("a frame's metas are past their limit");
  return have;
}

Bytes encode_release(const Allocation& allocation) {
  Bytes payload;
  ByteWriter writer(payload);
  name_fields(writer, allocation);
  return frame_message(allocation.mmap ? Type::ReleaseMmapData : Type::ReleaseData, payload);
}

Allocation decode_release(const Message& message) {
  Allocation allocation;
  allocation.mmap = message.type == Type::ReleaseMmapData;
  ByteReader reader(message.payload);
  name_fields(reader, allocation);
  return allocation;
}

}  // namespace cudaipc::wire::stock
