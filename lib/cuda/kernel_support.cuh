// What the kernels use of the GPU. The simulated driver defines the same names for the CPU, so a
// kernel that keeps to them runs there too.
#pragma once

#ifdef __CUDACC__

#include <cstdint>

#define CUDAIPC_INLINE __device__ __forceinline__

namespace cudaipc::device {

template <typename T>
CUDAIPC_INLINE T load(uint64_t address) {
  return __ldg(reinterpret_cast<const T*>(address));
}

// A struct that is aligned to 16 bytes.
template <typename T>
CUDAIPC_INLINE T load_struct(uint64_t address) {
  uint4 words[sizeof(T) / 16];
#pragma unroll
  for (uint32_t i = 0; i < sizeof(T) / 16; ++i) words[i] = load<uint4>(address + 16 * i);
  T value;
  memcpy(&value, words, sizeof value);
  return value;
}

template <typename T>
CUDAIPC_INLINE void store(uint64_t address, T value) {
  *static_cast<T*>(__cvta_global_to_generic(address)) = value;
}

// Any address will do.
CUDAIPC_INLINE void prefetch(uint64_t address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

CUDAIPC_INLINE float saturate(float value) {
  return __saturatef(value);
}

CUDAIPC_INLINE uint32_t bits_of(float value) {
  return __float_as_uint(value);
}

CUDAIPC_INLINE float float_of(uint32_t bits) {
  return __uint_as_float(bits);
}

// The place of the lowest bit that is set.
CUDAIPC_INLINE uint32_t lowest_bit(uint64_t bits) {
  return __ffsll(static_cast<int64_t>(bits)) - 1;
}

// Each digit of `digits` picks a byte of the result: 0 to 3 from `low`, and 4 to 7 from `high`.
CUDAIPC_INLINE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t digits) {
  return __byte_perm(low, high, digits);
}

CUDAIPC_INLINE uint16_t to_float16(float value) {
  uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

// A kernel whose threads work together is written for the whole block. Each step of it runs on
// every thread and ends in a barrier, and what a thread keeps between steps is a PerThread.
template <uint32_t kThreads, typename Step>
CUDAIPC_INLINE void on_each_thread(const Step& step) {
  step(static_cast<int32_t>(threadIdx.x));
  __syncthreads();
}

template <uint32_t kThreads, typename T>
struct PerThread {
  CUDAIPC_INLINE T& operator[](int32_t) { return value; }
  T value;
};

}  // namespace cudaipc::device

#endif
