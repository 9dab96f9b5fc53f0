#include "cuda/fence.hpp"

namespace cudaipc {

void Fence::add_stream(const std::shared_ptr<Gpu>& /*gpu*/, CUstream /*stream*/,
                       Clock::duration /*spin_time*/) {}

void Fence::record(const std::shared_ptr<Gpu>& /*gpu*/, CUstream /*stream*/) {}

void Fence::add_blocking_streams(const std::shared_ptr<Gpu>& /*gpu*/) {}

void Fence::add_context(const std::shared_ptr<Gpu>& /*gpu*/) {}

void Fence::add(const Fence& /*other*/) {}

bool Fence::has_passed() {
  return true;
}

void Fence::wait() const {}

void Fence::order_before(const Gpu& /*gpu*/, CUstream /*stream*/) const {}

}  // namespace cudaipc
