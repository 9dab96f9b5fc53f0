#pragma once

#include <functional>

namespace cudaipc {

// Runs `task` after all earlier ones, on a thread that may block. Freeing GPU memory goes here,
// because the driver first waits for the whole device.
void run_in_background(std::function<void()> task) noexcept;

// Waits until the tasks set off so far are done, so that the caller may go on to destroy its CUDA
// context or exit. It gives up after 0.3 s, as a busy GPU must not block a shutdown.
void await_cleanup() noexcept;

}  // namespace cudaipc
