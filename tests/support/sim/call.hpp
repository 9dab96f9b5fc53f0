// What every entry point of the simulated driver shares: the lock, errors and injected failures.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <mutex>

namespace cudaipc::sim {

// Guards all of the driver's state. It is released only to wait, and to run a stream's work.
std::mutex& driver_mutex();

// Ends the current entry point with `code`. CUDAIPC_SIM_TRACE=1 prints `why`.
[[noreturn]] void refuse(CUresult code, const char* why);

inline void require(bool condition, CUresult code, const char* why) {
  if (!condition) refuse(code, why);
}

// An output argument, which must not be null.
template <typename T>
T& out(T* pointer) {
  if (pointer == nullptr) refuse(CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return *pointer;
}

enum class Needs : std::uint8_t { kNothing, kInit, kContext };

// Runs the body of the entry point `name` under the driver's lock.
CUresult call(const char* name, Needs needs, const std::function<void()>& body) noexcept;

void mark_initialized();

// The driver may not be called from a host function, so stream workers identify themselves.
void mark_worker_thread();

// Handles are never reused, so that the use of a destroyed object is always caught.
std::uintptr_t next_handle();

template <typename Handle>
Handle new_handle() {
  return reinterpret_cast<Handle>(next_handle());
}

// State that is never destroyed, since workers and callers' destructors outlive main().
template <typename T>
T& immortal() {
  static auto* const instance = new T();
  return *instance;
}

}  // namespace cudaipc::sim
