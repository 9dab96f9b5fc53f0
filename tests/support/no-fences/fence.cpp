#include "cuda/fence.hpp"

namespace cudaipc {

Fence& Fence::operator=(Fence&& /*other*/) noexcept {
  return *this;
}

void Fence::add_stream(const std::shared_ptr<Gpu>& /*gpu*/, CUstream /*stream*/,
                       Clock::duration /*spin_time*/) {}

void Fence::add_blocking_streams(const std::shared_ptr<Gpu>& /*gpu*/) {}

void Fence::add_context(const std::shared_ptr<Gpu>& /*gpu*/) {}

bool Fence::has_passed() {
  return true;
}

void Fence::clear() noexcept {}

}  // namespace cudaipc
