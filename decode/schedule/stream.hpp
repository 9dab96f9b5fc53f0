#pragma once

#include <memory>

#include "cuda/driver.hpp"
#include "cuda/gpu.hpp"

namespace cudaipc::decode {

// A CUDA stream that waits for no other. A decoder owns it.
class Stream {
 public:
  explicit Stream(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {
    const Gpu::Scope scope(*gpu_);
    check_cuda(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    if (const Gpu::Scope scope(*gpu_, std::nothrow); scope) driver().cuStreamDestroy(stream_);
  }

  [[nodiscard]] CUstream get() const { return stream_; }

 private:
  std::shared_ptr<Gpu> gpu_;
  CUstream stream_ = nullptr;
};

}  // namespace cudaipc::decode
