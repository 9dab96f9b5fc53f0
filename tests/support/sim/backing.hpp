// The bytes behind device memory: a memfd, mapped where only the driver looks.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace cudaipc::sim {

enum class Sharing : std::uint8_t { kLegacy, kVmm };

class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_;
};

class Backing {
 public:
  // Allocates, within the device's memory.
  Backing(Sharing sharing, CUdevice device, std::size_t size);
  // Imports what some process allocated. The caller keeps `fd`.
  Backing(Sharing sharing, int fd);
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  ~Backing();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] CUdevice device() const { return device_; }
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool imported() const { return fd() < 0; }

  static std::size_t bytes_allocated(CUdevice device);

 private:
  Fd fd_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  CUdevice device_ = 0;
};

}  // namespace cudaipc::sim
