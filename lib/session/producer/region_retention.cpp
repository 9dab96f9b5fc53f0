#include "session/producer/region_retention.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {
namespace {

// It keeps itself alive through its watch, and only the I/O thread touches that.
struct Retention {
  std::vector<std::shared_ptr<Region>> regions;
  std::shared_ptr<EventLoop> loop;
  Fd process;
  EventLoop::Watch watch;
};

}  // namespace

void retain_regions_until_exit(int pid, std::vector<std::shared_ptr<Region>> regions,
                               const std::shared_ptr<EventLoop>& loop) noexcept {
  auto retention = std::make_shared<Retention>();
  retention->regions = std::move(regions);
  retention->loop = loop;
  if (pid > 0 && pid != getpid()) {
    // The wheel's headers are older than this call, which has one number on every processor.
    constexpr long kPidfdOpen = 434;
    retention->process = Fd(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
    if (!retention->process && errno == ESRCH) return;
  }
  CUDAIPC_LOG(
      Memory, Info,
      "Keeping legacy memory that process " + std::to_string(pid) + " may still read, " +
          (retention->process ? "until it exits." : "for a while, as it cannot be watched."));
  // The handler owns `retention` until it cancels itself. Only the loop's thread touches the watch.
  loop->post([retention] {
    const auto release = [retention] { retention->watch.cancel(); };
    if (retention->process) {
      retention->watch =
          retention->loop->watch(retention->process.get(), [release](bool) { release(); });
    } else {
      retention->watch =
          retention->loop->call_at(Clock::now() + time_limits::kBlindRegionRetention, release);
    }
  });
}

}  // namespace cudaipc
