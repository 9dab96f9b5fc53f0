#include "backing.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "call.hpp"
#include "device.hpp"
#include "settings.hpp"

namespace cudaipc::sim {
namespace {

// Follows the data in the memfd, and tells an importer what it has been given.
struct Trailer {
  std::uint64_t magic;
  std::int64_t gpu;
};

constexpr std::uint64_t magic_of(Sharing sharing) {
  return sharing == Sharing::kVmm ? 0x6d6d762d6d6973 : 0x6370692d6d6973;
}

std::size_t& allocated(CUdevice device) {
  return immortal<std::map<CUdevice, std::size_t>>()[device];
}

std::byte* map(int fd, std::size_t size) {
  const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0);
  require(data != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "mmap failed");
  return static_cast<std::byte*>(data);
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

Backing::Backing(Sharing sharing, CUdevice device, std::size_t size)
    : fd_(memfd_create(sharing == Sharing::kVmm ? "cudaipc-sim-vmm" : "cudaipc-sim-legacy",
                       MFD_CLOEXEC | MFD_ALLOW_SEALING)),
      size_(size),
      device_(device) {
  const Trailer trailer{.magic = magic_of(sharing), .gpu = gpu_of(device)};
  require(size > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  require(size <= settings().memory - allocated(device), CUDA_ERROR_OUT_OF_MEMORY,
          "the device is full");
  require(pwrite(fd(), &trailer, sizeof trailer, static_cast<off_t>(size)) == sizeof trailer &&
              fcntl(fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0,
          CUDA_ERROR_OUT_OF_MEMORY, "cannot make a memfd");
  data_ = map(fd(), size);
  allocated(device) += size;
}

Backing::Backing(Sharing sharing, int fd) {
  struct stat status{};
  Trailer trailer{};
  require(fstat(fd, &status) == 0, CUDA_ERROR_OPERATING_SYSTEM, "the fd is not open");
  const off_t size = status.st_size - static_cast<off_t>(sizeof trailer);
  require(size > 0 && pread(fd, &trailer, sizeof trailer, size) == sizeof trailer &&
              trailer.magic == magic_of(sharing),
          CUDA_ERROR_INVALID_VALUE, "the fd is not exported device memory");
  device_ = device_of(static_cast<int>(trailer.gpu));
  size_ = size;
  data_ = map(settings().map_zeros ? -1 : fd, size_);
}

Backing::~Backing() {
  munmap(data_, size_);
  if (!imported()) allocated(device_) -= size_;
}

std::size_t Backing::bytes_allocated(CUdevice device) {
  return allocated(device);
}

}  // namespace cudaipc::sim
