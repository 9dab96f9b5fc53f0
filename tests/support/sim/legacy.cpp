// Legacy IPC handles. A handle names the exporter's memfd, which an importer opens through /proc.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "address_space.hpp"
#include "call.hpp"
#include "context.hpp"
#include "device.hpp"
#include "settings.hpp"

using namespace cudaipc::sim;
using Kind = Mapping::Kind;

namespace {

constexpr std::uint64_t kMagic = 0x656c646e6168;

struct Handle {
  std::uint64_t magic;
  std::uint64_t pid_namespace;
  std::uint64_t inode;
  pid_t pid;
  int fd;
};
static_assert(sizeof(Handle) <= sizeof(CUipcMemHandle));

std::uint64_t inode_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

std::uint64_t pid_namespace() {
  return inode_of("/proc/self/ns/pid");
}

std::string fd_path(pid_t pid, int fd) {
  return "/proc/" + std::to_string(pid) + "/fd/" + std::to_string(fd);
}

CUresult legacy_call(const char* name, const std::function<void()>& body) {
  return call(name, Needs::kContext, [&] {
    require(settings().legacy, CUDA_ERROR_NOT_SUPPORTED, "CUDAIPC_SIM_NO_LEGACY is set");
    body();
  });
}

Mapping& open_handle(const Handle& handle, unsigned int flags) {
  require(handle.magic == kMagic, CUDA_ERROR_INVALID_VALUE, "this is not a handle");
  require(handle.pid_namespace == pid_namespace(), CUDA_ERROR_INVALID_HANDLE,
          "the exporter is in another PID namespace");
  require(handle.pid != getpid(), CUDA_ERROR_INVALID_CONTEXT, "this process is the exporter");
  const auto context = current_context();
  if (const auto opened = address_space().find_opened(handle.inode)) {
    require(opened->owner == context->handle(), CUDA_ERROR_ALREADY_MAPPED,
            "another context of this process has the handle open");
    return *opened;
  }
  const std::string path = fd_path(handle.pid, handle.fd);
  require(handle.inode != 0 && inode_of(path) == handle.inode, CUDA_ERROR_INVALID_HANDLE,
          "the exporter has freed the memory or exited");
  const Fd fd(open(path.c_str(), O_RDWR | O_CLOEXEC));
  auto backing = std::make_shared<Backing>(Sharing::kLegacy, fd.get());
  const bool peer_access = (flags & CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) != 0 &&
                           can_reach(context->device(), backing->device());
  require(backing->device() == context->device() || peer_access, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
          "the context cannot reach the memory's GPU");
  Mapping& mapping = address_space().add(Kind::kOpened, std::move(backing));
  mapping.inode = handle.inode;
  return mapping;
}

}  // namespace

CUresult cuIpcGetMemHandle(CUipcMemHandle* bytes, CUdeviceptr address) {
  return legacy_call(__func__, [&] {
    // Like the real handle, this one names the whole allocation wherever `address` lies in it.
    const auto mapping = address_space().find(address);
    require(mapping && mapping->kind == Kind::kAllocated, CUDA_ERROR_INVALID_VALUE,
            "only memory from cuMemAlloc has a handle");
    struct stat status{};
    fstat(mapping->backing->fd(), &status);
    const Handle handle{.magic = kMagic,
                        .pid_namespace = pid_namespace(),
                        .inode = status.st_ino,
                        .pid = getpid(),
                        .fd = mapping->backing->fd()};
    out(bytes) = {};
    std::memcpy(bytes, &handle, sizeof handle);
    mapping->exported = true;
  });
}

#undef cuIpcOpenMemHandle
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* address, CUipcMemHandle bytes, unsigned int flags) {
  return legacy_call(__func__, [&] {
    Handle handle{};
    std::memcpy(&handle, &bytes, sizeof handle);
    Mapping& mapping = open_handle(handle, flags);
    ++mapping.opens;
    out(address) = mapping.address;
  });
}

extern "C" CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle bytes,
                                       unsigned int flags) {
  return cuIpcOpenMemHandle_v2(address, bytes, flags);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return legacy_call(__func__, [&] {
    const auto mapping = address_space().at(address, Kind::kOpened);
    require(mapping->owner == current_context()->handle(), CUDA_ERROR_INVALID_CONTEXT,
            "another context opened the handle");
    if (--mapping->opens == 0) address_space().remove(*mapping);
  });
}
