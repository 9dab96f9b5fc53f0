#pragma once

namespace cudaipc::kit {

// Keeps a stream busy for some nanoseconds.
// The simulated driver knows this kernel by its name and ignores the text.
inline constexpr char kSpinPtx[] = R"(
.version 6.0
.target sm_52
.address_size 64

.visible .entry cudaipc_spin(.param .u64 nanoseconds)
{
  .reg .pred %early;
  .reg .u64 %span, %start, %now, %passed;
  ld.param.u64 %span, [nanoseconds];
  mov.u64 %start, %globaltimer;
AGAIN:
  mov.u64 %now, %globaltimer;
  sub.u64 %passed, %now, %start;
  setp.lt.u64 %early, %passed, %span;
  @%early bra AGAIN;
  ret;
}
)";

}  // namespace cudaipc::kit
