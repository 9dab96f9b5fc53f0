// One side of a copy or a fill: rows of memory, checked against their mapping.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "address_space.hpp"

namespace cudaipc::sim {

struct Extent {
  std::size_t width;  // In bytes.
  std::size_t height;

  [[nodiscard]] bool empty() const { return width == 0 || height == 0; }
};

// What the caller said.
struct Place {
  CUmemorytype type;
  CUdeviceptr address;
  std::size_t pitch;
};

enum class Use : std::uint8_t { kRead, kWrite };

struct Surface {
  // Refuses rows that leave their allocation, or that `device` may not use in this way.
  Surface(const Place& place, const Extent& extent, Use use, CUdevice device);

  [[nodiscard]] std::byte* row(std::size_t index) const { return data + index * pitch; }
  [[nodiscard]] bool pageable() const { return !mapping; }
  [[nodiscard]] bool on_device() const { return mapping && mapping->backing; }
  [[nodiscard]] bool removed() const { return mapping && mapping->removed; }

  std::shared_ptr<Mapping> mapping;
  std::byte* data;
  std::size_t pitch;
};

}  // namespace cudaipc::sim
