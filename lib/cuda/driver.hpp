#pragma once

#include <cuda.h>

#include <string>

#include "base/export.hpp"

namespace cudaipc {

// cuda.h turns some of these names into versioned ones, so members and symbols stay in step.
#define CUDAIPC_DRIVER_CALLS(X)        \
  X(cuInit)                            \
  X(cuGetErrorName)                    \
  X(cuDriverGetVersion)                \
  X(cuDeviceGet)                       \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGetName)                   \
  X(cuDeviceTotalMem)                  \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceCanAccessPeer)             \
  X(cuDevicePrimaryCtxGetState)        \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuCtxGetCurrent)                   \
  X(cuCtxGetDevice)                    \
  X(cuCtxPushCurrent)                  \
  X(cuCtxPopCurrent)                   \
  X(cuCtxSynchronize)                  \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuStreamCreate)                    \
  X(cuStreamDestroy)                   \
  X(cuStreamGetCtx)                    \
  X(cuStreamIsCapturing)               \
  X(cuStreamQuery)                     \
  X(cuStreamSynchronize)               \
  X(cuStreamWaitEvent)                 \
  X(cuEventCreate)                     \
  X(cuEventDestroy)                    \
  X(cuEventRecord)                     \
  X(cuEventQuery)                      \
  X(cuEventSynchronize)                \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemcpyDtoDAsync)                 \
  X(cuMemcpyHtoDAsync)                 \
  X(cuMemcpy2DAsync)                   \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuModuleGetFunction)               \
  X(cuLaunchKernel)                    \
  X(cuIpcGetMemHandle)                 \
  X(cuIpcOpenMemHandle)                \
  X(cuIpcCloseMemHandle)               \
  X(cuMemGetAddressRange)              \
  X(cuMemGetAllocationGranularity)     \
  X(cuMemCreate)                       \
  X(cuMemRelease)                      \
  X(cuMemExportToShareableHandle)      \
  X(cuMemImportFromShareableHandle)    \
  X(cuMemAddressReserve)               \
  X(cuMemAddressFree)                  \
  X(cuMemMap)                          \
  X(cuMemUnmap)                        \
  X(cuMemsetD8Async)                   \
  X(cuMemSetAccess)

// The functions of libcuda.so.1. One that the driver lacks returns CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declared name.
#define CUDAIPC_DECLARE(name) decltype(&::name) name = nullptr;
  CUDAIPC_DRIVER_CALLS(CUDAIPC_DECLARE)
#undef CUDAIPC_DECLARE
  // CUDA 12's and CUDA 13's cuda.h mean different symbols by cuDeviceGetUuid, so both are resolved
  // by name. They differ under MIG, where the first names the instance and the second its card.
  CUresult (*get_device_uuid)(CUuuid*, CUdevice) = nullptr;
  CUresult (*get_card_uuid)(CUuuid*, CUdevice) = nullptr;
  // cuCtxRecordEvent, which cuda.h declares only from CUDA 12.5 on.
  CUresult (*record_context_event)(CUcontext, CUevent) = nullptr;
};

// Loads and initialises the driver on first use. Throws Errc::Unavailable without a usable GPU.
CUDAIPC_EXPORT const Driver& driver();

// Why driver() would throw, or "" if it would not.
CUDAIPC_EXPORT std::string why_no_gpu();

// "CUDA_ERROR_OUT_OF_MEMORY"
std::string result_name(CUresult result);

// Throws Errc::OutOfMemory or Errc::Driver unless `result` is a success.
CUDAIPC_EXPORT void check_cuda(CUresult result, const char* call);

}  // namespace cudaipc
