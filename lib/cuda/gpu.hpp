#pragma once

#include <cuda.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/export.hpp"
#include "base/time.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// Throws Errc::Unavailable if there is no such GPU.
CUDAIPC_EXPORT CUdevice device_at(int ordinal);

// Under MIG it is the instance's.
CUDAIPC_EXPORT GpuUuid uuid_of(CUdevice device);

// Call this when no context could be made. Throws Errc::Unavailable if the GPU's compute mode would
// explain that.
CUDAIPC_EXPORT void blame_compute_mode(int ordinal);

// The ordinal that this process knows a GPU by, if it can see it.
std::optional<int> find_device(const GpuUuid& uuid);

// "GPU-e76ed126-...", as nvidia-smi shows it.
CUDAIPC_EXPORT std::string uuid_text(const GpuUuid& uuid);

// Waits until no Gpu works in `context` any more. False at `deadline`.
CUDAIPC_EXPORT bool wait_until_unused(CUcontext context, Deadline deadline);

// A CUDA context that the library works in. Streams, regions and fences own it together, and any
// thread may call it.
class CUDAIPC_EXPORT Gpu {
 public:
  // Makes the context current for a scope, within which our calls leave alone any CUDA graph that
  // the application is capturing.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Gpu& gpu, std::nothrow_t) noexcept;  // For destructors; test the result.
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
    explicit operator bool() const noexcept { return entered_; }

   private:
    void swap_capture_mode() noexcept;

    bool entered_ = false;
    CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  // While one exists, wait_until_unused() waits. Each Gpu owns one, and any thread may end it.
  class Use {
   public:
    explicit Use(CUcontext context);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();
    [[nodiscard]] CUcontext context() const { return context_; }

   private:
    CUcontext context_;
  };

  // Works in the caller's context. `owner`, if any, keeps that context alive.
  static std::shared_ptr<Gpu> adopt(CUcontext context, std::shared_ptr<void> owner = {});
  // Works in a device's primary context, the one that PyTorch, CuPy and JAX use.
  static std::shared_ptr<Gpu> primary(int ordinal);

  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  [[nodiscard]] CUcontext context() const { return use_.context(); }
  [[nodiscard]] CUdevice device() const { return device_; }
  [[nodiscard]] const GpuUuid& uuid() const { return uuid_; }
  [[nodiscard]] int multiprocessors() const { return multiprocessors_; }

  // A non-blocking stream for the library's own copies, made on first use.
  CUstream copy_stream();

  // A kernel of the module `ptx`, which is loaded on first use and stays. That may take the driver
  // seconds, unless its cache has the module. Throws Errc::Unavailable if it cannot compile PTX.
  CUfunction kernel(const char* ptx, const char* name);

  // Events are recycled, so that a frame creates none. Call the first within a Scope.
  CUevent borrow_event();
  void return_event(CUevent event) noexcept;

 private:
  Gpu(CUcontext context, std::shared_ptr<void> owner);

  Use use_;  // First, so that it ends after the owner's last call to the driver.
  std::shared_ptr<void> owner_;
  CUdevice device_ = 0;
  GpuUuid uuid_{};
  int multiprocessors_ = 0;
  std::mutex mutex_;
  CUstream copy_stream_ = nullptr;
  std::vector<CUevent> idle_events_;
  std::mutex modules_mutex_;  // Apart, so that no release waits for a compilation.
  std::map<const char*, CUmodule> modules_;
};

}  // namespace cudaipc
