#pragma once

#include <functional>

#include "base/export.hpp"

// Work that may block in the driver, and so belongs neither on a caller's thread nor on the I/O
// thread. There are three queues, so that a frame never waits behind clean-up. Each runs its tasks
// in order, on a thread that exists only while it has some.
namespace cudaipc {

// For work that a frame waits for, such as a copy into shared memory.
void run_frame_work(std::function<void()> task) noexcept;

// For waits until a whole CUDA context is idle, which last as long as the application's kernels.
void run_context_wait(std::function<void()> task) noexcept;

// For freeing and unmapping memory, before which the driver waits for the whole device.
CUDAIPC_EXPORT void run_cleanup(std::function<void()> task) noexcept;

// Waits until all three queues are empty, so that the caller may destroy its CUDA context or exit.
// It gives up after time_limits::kCleanupWait.
CUDAIPC_EXPORT void wait_for_cleanup() noexcept;

}  // namespace cudaipc
