#pragma once

#include <functional>

#include "base/time.hpp"

namespace cudaipc {

// Runs `task` after all earlier ones, on a thread that may block. Freeing GPU memory goes here,
// because the driver first waits for the whole device.
void run_in_background(std::function<void()> task) noexcept;

// Waits until the clean-up that has been set off so far is done, or until `deadline`.
void await_background(Deadline deadline) noexcept;

}  // namespace cudaipc
