#include "kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>

#include "kernel_memory.hpp"

// What lib/cuda/kernel_support.cuh and CUDA itself give the kernels.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define CUDAIPC_INLINE inline
#define __global__
#define __launch_bounds__(...)
#define __shared__ thread_local

namespace cudaipc::device {

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct Index {
  uint32_t x, y;
};

thread_local Index blockIdx;
thread_local Index threadIdx;
thread_local sim::KernelMemory* memory;

template <typename T>
T load(uint64_t address) {
  T value;
  std::memcpy(&value, memory->translate(address, sizeof(T), alignof(T), false), sizeof(T));
  return value;
}

template <typename T>
T load_struct(uint64_t address) {
  return load<T>(address);
}

template <typename T>
void store(uint64_t address, T value) {
  std::memcpy(memory->translate(address, sizeof(T), alignof(T), true), &value, sizeof(T));
}

inline void prefetch(uint64_t /*address*/) {}

inline float saturate(float value) {
  return value > 0 ? std::min(value, 1.0F) : 0;
}

inline uint32_t bits_of(float value) {
  return std::bit_cast<uint32_t>(value);
}

inline float float_of(uint32_t bits) {
  return std::bit_cast<float>(bits);
}

inline uint32_t lowest_bit(uint64_t bits) {
  return std::countr_zero(bits);
}

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t digits) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (uint32_t i = 0; i < 4; ++i) result |= (bytes >> (digits >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return result;
}

inline uint16_t to_float16(float value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

// The threads run backwards, which shows up a step that relies on an earlier thread's.
template <uint32_t kThreads, typename Step>
void on_each_thread(const Step& step) {
  for (int32_t thread = kThreads - 1; thread >= 0; --thread) step(thread);
}

template <uint32_t kThreads, typename T>
using PerThread = std::array<T, kThreads>;

}  // namespace cudaipc::device
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// NOLINTBEGIN(bugprone-suspicious-include)
#include "draw/box_kernel.cu"
#include "memory/copy_kernels.cu"
#include "preprocess/across_kernel.cu"
#include "preprocess/demosaic_kernel.cu"
#include "preprocess/filter_kernel.cu"
#include "preprocess/sample_kernel.cu"
#include "preprocess/shrink_kernel.cu"
// NOLINTEND(bugprone-suspicious-include)

namespace cudaipc::sim {
namespace {

enum class WrittenFor : uint8_t { kThread, kBlock };

using RunBlock = std::function<void(unsigned threads)>;

template <typename Job>
std::function<RunBlock(const void*)> entry(void (*kernel)(Job), WrittenFor written_for) {
  return [=](const void* parameter) -> RunBlock {
    return [=, job = *static_cast<const Job*>(parameter)](unsigned threads) {
      const unsigned calls = written_for == WrittenFor::kBlock ? 1 : threads;
      for (device::threadIdx.x = 0; device::threadIdx.x < calls; ++device::threadIdx.x) kernel(job);
    };
  };
}

const auto& kernels() {
  static const auto* const known =
      new std::map<std::string_view, std::function<RunBlock(const void*)>>{
          {"cudaipc_gather_16", entry(cudaipc_gather_16, WrittenFor::kThread)},
          {"cudaipc_gather_4", entry(cudaipc_gather_4, WrittenFor::kThread)},
          {"cudaipc_gather_1", entry(cudaipc_gather_1, WrittenFor::kThread)},
          {"cudaipc_pack", entry(cudaipc_pack, WrittenFor::kThread)},
          {"cudaipc_pack_tensor", entry(cudaipc_pack_tensor, WrittenFor::kThread)},
          {"cudaipc_demosaic", entry(cudaipc_demosaic, WrittenFor::kThread)},
          {"cudaipc_draw_boxes", entry(cudaipc_draw_boxes, WrittenFor::kThread)},
          {"cudaipc_sample", entry(cudaipc_sample, WrittenFor::kThread)},
          {"cudaipc_filter", entry(cudaipc_filter, WrittenFor::kBlock)},
          {"cudaipc_across", entry(cudaipc_across, WrittenFor::kBlock)},
          {"cudaipc_shrink", entry(cudaipc_shrink, WrittenFor::kBlock)}};
  return *known;
}

}  // namespace

bool has_kernel(std::string_view name) {
  return kernels().contains(name);
}

std::function<void()> prepare_kernel(std::string_view name, LaunchShape shape,
                                     const void* parameter, std::shared_ptr<Context> context) {
  const KernelMemory mapped(context->device());
  return [shape, run_block = kernels().at(name)(parameter), mapped, context = std::move(context)] {
    KernelMemory in_use = mapped;
    device::memory = &in_use;
    try {
      for (uint32_t block = 0; block < shape.grid_x * shape.grid_y; ++block) {
        device::blockIdx = {block % shape.grid_x, block / shape.grid_x};
        run_block(shape.threads);
      }
    } catch (const KernelMemory::BadAccess& access) {
      context->fault(access.why);
    }
    device::memory = nullptr;
  };
}

}  // namespace cudaipc::sim
