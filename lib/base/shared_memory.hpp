#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/fd.hpp"

namespace cudaipc {

// A memfd whose size can never change.
Fd make_sealed_memfd(const char* name, uint64_t size);

// Owns a mapping of host memory. A region or a queue owns it, and any thread may use the memory.
class Mapping {
 public:
  enum class Access : uint8_t { Read, ReadWrite };

  // Throws Errc::Protocol unless `memfd` is sealed against shrinking and has `size` bytes:
  // otherwise a peer could turn our reads into SIGBUS.
  Mapping(const Fd& memfd, uint64_t size, Access access);
  // Private to this process.
  explicit Mapping(uint64_t size);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping&&) = delete;
  ~Mapping();

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  uint64_t size_ = 0;
};

}  // namespace cudaipc
