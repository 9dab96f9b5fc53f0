#include "base/work_queue.hpp"

#include <future>

#include "base/event_loop.hpp"
#include "memory/region.hpp"
#include "support.hpp"

namespace cudaipc::test {

TEST_CASE("a frame's work waits behind neither clean-up nor a wait for a context") {
  std::promise<void> unblock;
  const auto block = [unblocked = unblock.get_future().share()] { unblocked.wait(); };
  const auto ran = [](void (*run)(std::function<void()>)) {
    const auto done = std::make_shared<std::promise<void>>();
    run([done] { done->set_value(); });
    return done->get_future().wait_for(kWatchdog) == std::future_status::ready;
  };
  run_context_wait(block);
  CHECK(ran(run_cleanup));
  run_cleanup(block);
  CHECK(ran(run_frame_work));
  unblock.set_value();
}

TEST_CASE("the I/O thread is refused memory") {
  std::promise<std::optional<Errc>> result;
  const auto loop = EventLoop::shared();
  loop->post([&] { result.set_value(error_of([] { allocate_private(nullptr, 4096); })); });
  CHECK(result.get_future().get() == Errc::System);
  CHECK(allocate_private(nullptr, 4096)->size() == 4096);
}

}  // namespace cudaipc::test
