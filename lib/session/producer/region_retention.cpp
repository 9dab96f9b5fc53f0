#include "session/producer/region_retention.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"

namespace cudaipc {
namespace {

// Where the process cannot be watched: an old kernel, another PID namespace, or this very process.
constexpr std::chrono::seconds kBlindWait{10};

struct Kept {
  std::vector<std::shared_ptr<Region>> regions;
  std::shared_ptr<EventLoop> loop;
  Fd process;
  EventLoop::Watch watch;
};

}  // namespace

void retain_regions_until_exit(int pid, std::vector<std::shared_ptr<Region>> regions,
                               const std::shared_ptr<EventLoop>& loop) noexcept {
  auto kept = std::make_shared<Kept>();
  kept->regions = std::move(regions);
  kept->loop = loop;
  if (pid > 0 && pid != getpid()) {
    kept->process = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    if (!kept->process && errno == ESRCH) return;
  }
  // The handler owns `kept` until it cancels itself. Only the loop's thread touches the watch.
  loop->post([kept] {
    const auto let_go = [kept] { kept->watch.cancel(); };
    if (kept->process) {
      kept->watch = kept->loop->watch(kept->process.get(), [let_go](bool) { let_go(); });
    } else {
      kept->watch = kept->loop->call_at(Clock::now() + kBlindWait, let_go);
    }
  });
}

}  // namespace cudaipc
