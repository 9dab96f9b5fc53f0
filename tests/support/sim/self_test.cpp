// The suite trusts the simulated driver to expose mistakes; this checks that it does.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <cuda.h>
#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdint>
#include <future>
#include <thread>

namespace {

constexpr size_t kSize = size_t{2} << 20;

#define OK(call) REQUIRE((call) == CUDA_SUCCESS)

struct InContext {
  InContext() {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxPushCurrent(context));
    OK(cuMemAlloc(&memory, kSize));
    OK(cuEventCreate(&event, 0));
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    cuCtxPopCurrent(nullptr);
    cuDevicePrimaryCtxRelease(0);
  }

  // A new stream, which does nothing until `gate` is set.
  CUstream held_stream(unsigned flags) {
    CUstream stream = nullptr;
    OK(cuStreamCreate(&stream, flags));
    OK(cuLaunchHostFunc(
        stream, [](void* future) { static_cast<std::future<void>*>(future)->wait(); }, &opened));
    return stream;
  }

  CUcontext context = nullptr;
  CUdeviceptr memory = 0;
  CUevent event = nullptr;
  std::promise<void> gate;
  std::future<void> opened = gate.get_future();
};

uint8_t byte_at(CUdeviceptr address) {
  uint8_t value = 0;
  OK(cuMemcpyDtoH(&value, address, 1));
  return value;
}

CUmemGenericAllocationHandle create_exportable() {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemGenericAllocationHandle handle = 0;
  OK(cuMemCreate(&handle, kSize, &properties, 0));
  return handle;
}

CUdeviceptr map_and_release(CUmemGenericAllocationHandle handle, CUmemAccess_flags flags) {
  CUdeviceptr address = 0;
  OK(cuMemAddressReserve(&address, kSize, 0, 0, 0));
  OK(cuMemMap(address, kSize, 0, handle, 0));
  OK(cuMemRelease(handle));
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.flags = flags;
  OK(cuMemSetAccess(address, kSize, &access, 1));
  return address;
}

}  // namespace

TEST_CASE_FIXTURE(InContext,
                  "a default-stream event waits for blocking streams; a query does not") {
  OK(cuMemsetD8Async(memory, 7, kSize, held_stream(CU_STREAM_DEFAULT)));
  CHECK(cuStreamQuery(nullptr) == CUDA_SUCCESS);
  OK(cuEventRecord(event, nullptr));
  CHECK(cuEventQuery(event) == CUDA_ERROR_NOT_READY);
  gate.set_value();
  CHECK(byte_at(memory + kSize - 1) == 7);
}

TEST_CASE_FIXTURE(InContext, "a non-blocking stream is ordered only by events") {
  CUstream stream = held_stream(CU_STREAM_NON_BLOCKING);
  OK(cuMemsetD8Async(memory, 7, kSize, stream));
  CHECK(byte_at(memory) == 0);
  OK(cuEventRecord(event, stream));
  OK(cuStreamWaitEvent(nullptr, event, 0));
  CHECK(cuStreamQuery(nullptr) == CUDA_ERROR_NOT_READY);
  gate.set_value();
  CHECK(byte_at(memory) == 7);
}

TEST_CASE_FIXTURE(InContext, "each thread needs its own current context") {
  CUresult result = CUDA_SUCCESS;
  std::thread([&] { result = cuMemsetD8(memory, 0, 1); }).join();
  CHECK(result == CUDA_ERROR_INVALID_CONTEXT);
}

TEST_CASE_FIXTURE(InContext, "work that leaves its allocation is refused") {
  CHECK(cuMemsetD2D8(memory, kSize / 2, 0, kSize / 2, 2) == CUDA_SUCCESS);
  CHECK(cuMemsetD2D8(memory + 1, kSize / 2, 0, kSize / 2, 2) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemcpyDtoD(memory, memory + 1, kSize) == CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE_FIXTURE(InContext, "a read-only import shows the exporter's bytes and takes no write") {
  const CUmemGenericAllocationHandle exported = create_exportable();
  int fd = -1;
  OK(cuMemExportToShareableHandle(&fd, exported, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  CUmemGenericAllocationHandle imported = 0;
  OK(cuMemImportFromShareableHandle(&imported, reinterpret_cast<void*>(intptr_t{fd}),
                                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  close(fd);
  const CUdeviceptr view = map_and_release(imported, CU_MEM_ACCESS_FLAGS_PROT_READ);
  OK(cuMemsetD8(map_and_release(exported, CU_MEM_ACCESS_FLAGS_PROT_READWRITE), 9, kSize));
  CHECK(byte_at(view) == 9);
  CHECK(cuMemsetD8(view, 0, 1) == CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE_FIXTURE(InContext, "unmapping under queued work spoils the context") {
  const auto address = map_and_release(create_exportable(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  OK(cuMemcpyDtoDAsync(memory, address, kSize, held_stream(CU_STREAM_DEFAULT)));
  OK(cuMemUnmap(address, kSize));
  gate.set_value();
  CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_CASE_FIXTURE(InContext, "a legacy handle fails in its exporter, and VMM memory has none") {
  CUipcMemHandle handle{};
  CUdeviceptr address = 0;
  OK(cuIpcGetMemHandle(&handle, memory));
  CHECK(cuIpcOpenMemHandle(&address, handle, 0) == CUDA_ERROR_INVALID_CONTEXT);
  address = map_and_release(create_exportable(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  CHECK(cuIpcGetMemHandle(&handle, address) == CUDA_ERROR_INVALID_VALUE);
}
