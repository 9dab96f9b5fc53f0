#include "memory/fence.hpp"

// NOLINTBEGIN(readability-convert-member-functions-to-static): the real header declares them.
namespace cudaipc {

Fence& Fence::operator=(Fence&& /*other*/) noexcept {
  return *this;
}

void Fence::add_stream(const std::shared_ptr<Gpu>& /*gpu*/, CUstream /*stream*/,
                       Clock::duration /*patience*/) {}

void Fence::add_blocking_streams(const std::shared_ptr<Gpu>& /*gpu*/) {}

bool Fence::has_passed() {
  return true;
}

void Fence::clear() noexcept {}

}  // namespace cudaipc
// NOLINTEND(readability-convert-member-functions-to-static)
