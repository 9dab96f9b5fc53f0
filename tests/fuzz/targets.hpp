#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "base/error.hpp"

// Each target takes any bytes. A finding is a crash, a hang, a sanitizer's report, a GLib critical,
// an exception other than the library's own, or a failed require().
namespace cudaipc::fuzz {

using Input = std::span<const std::byte>;

void native(Input input);
void stock(Input input);
void text(Input input);
void session(Input input);
void video(Input input);

inline void require(bool holds, const char* claim) {
  if (holds) return;
  (void)std::fprintf(stderr, "This should hold, and does not: %s\n", claim);
  std::abort();
}

// Whether `step` got through without being refused.
template <typename Step>
bool accepted(const Step& step) {
  try {
    step();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace cudaipc::fuzz
