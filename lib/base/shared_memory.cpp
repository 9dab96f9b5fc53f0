#include "base/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"

namespace cudaipc {
namespace {

std::byte* map(uint64_t size, int protection, int flags, int fd) {
  void* data = mmap(nullptr, size, protection, flags, fd, 0);
  if (data == MAP_FAILED) {
    const int problem = errno;
    throw system_error("map " + byte_count_text(size) + " of memory", problem);
  }
  return static_cast<std::byte*>(data);
}

}  // namespace

Fd make_sealed_memfd(const char* name, uint64_t size) {
  Fd memfd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memfd || ftruncate(memfd.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw system_error("make shared memory", errno);
  }
  return memfd;
}

Mapping::Mapping(const Fd& memfd, uint64_t size, Access access) : size_(size) {
  const int seals = fcntl(memfd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) {
    throw Error(Errc::Protocol,
                "The peer broke the protocol: its memory is not sealed against shrinking.");
  }
  struct stat status{};
  if (fstat(memfd.get(), &status) != 0 || static_cast<uint64_t>(status.st_size) < size) {
    throw Error(Errc::Protocol, "The peer broke the protocol: its memory is smaller than it says.");
  }
  data_ = map(size, access == Access::Read ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
              memfd.get());
}

Mapping::Mapping(uint64_t size)
    : data_(map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)), size_(size) {}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace cudaipc
