#include "device.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "call.hpp"
#include "settings.hpp"

namespace cudaipc::sim {

int gpu_of(CUdevice device) {
  const std::vector<int>& gpus = settings().visible_gpus;
  require(device >= 0 && std::cmp_less(device, gpus.size()), CUDA_ERROR_INVALID_DEVICE,
          "no such device");
  return gpus[device];
}

CUdevice device_of(int gpu) {
  const std::vector<int>& gpus = settings().visible_gpus;
  const auto found = std::ranges::find(gpus, gpu);
  require(found != gpus.end(), CUDA_ERROR_INVALID_DEVICE, "the memory's GPU is not visible");
  return static_cast<CUdevice>(found - gpus.begin());
}

bool can_reach(CUdevice from, CUdevice to) {
  return gpu_of(from) == gpu_of(to) || settings().peer_access;
}

namespace {

int attribute_value(CUdevice_attribute attribute, int gpu) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 2;  // So few that small pictures get tall tiles too.
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
      return 512;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT:
      return 32;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return settings().taken ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return gpu + 1;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
      return settings().vmm ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED:
      return settings().legacy ? 1 : 0;
    default:
      return 0;
  }
}

}  // namespace
}  // namespace cudaipc::sim

using namespace cudaipc::sim;

CUresult cuInit(unsigned int flags) {
  return call(__func__, Needs::kNothing, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "flags must be 0");
    require(!settings().visible_gpus.empty(), CUDA_ERROR_NO_DEVICE, "no device is visible");
    mark_initialized();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, Needs::kNothing, [&] { out(version) = 13000; });
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, Needs::kInit,
              [&] { out(count) = static_cast<int>(settings().visible_gpus.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, Needs::kInit, [&] { out(device) = device_of(gpu_of(ordinal)); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call(__func__, Needs::kInit, [&] {
    require(length > 0, CUDA_ERROR_INVALID_VALUE, "no room for the name");
    std::snprintf(&out(name), length, "Simulated GPU %d", gpu_of(device));
  });
}

#undef cuDeviceGetUuid
extern "C" CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return call(__func__, Needs::kInit, [&] {
    std::memcpy(out(uuid).bytes, "cudaipc-sim-gpu", sizeof uuid->bytes);
    uuid->bytes[sizeof uuid->bytes - 1] = static_cast<char>(gpu_of(device));
  });
}

extern "C" CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  const CUresult result = cuDeviceGetUuid(uuid, device);
  if (result == CUDA_SUCCESS && settings().mig) std::memcpy(uuid->bytes, "mig", 3);
  return result;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call(__func__, Needs::kInit, [&] {
    gpu_of(device);
    out(bytes) = settings().memory;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, Needs::kInit,
              [&] { out(value) = attribute_value(attribute, gpu_of(device)); });
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  return call(__func__, Needs::kInit,
              [&] { out(can_access) = can_reach(device, peer) && device != peer ? 1 : 0; });
}
