// The session state machine: the first choice is which end is real.
#include <cuda.h>

#include <future>

#include "base/event_loop.hpp"
#include "base/work_queue.hpp"
#include "scene.hpp"

namespace cudaipc::fuzz {
namespace {

class Performance {
 public:
  Performance(Input input, EventLoop& loop) : script_(input), loop_(loop) {}

  void run() {
    auto over = over_.get_future();
    take_next_turn();
    over.wait();
  }

 private:
  void take_next_turn() {
    loop_.post([this]() noexcept {  // NOLINT(bugprone-exception-escape): that is a finding.
      EventLoop::is_current_thread() = false;
      const bool goes_on = turn();
      EventLoop::is_current_thread() = true;
      if (goes_on) return take_next_turn();
      scene_.reset();
      std::promise<void>(std::move(over_)).set_value();
    });
  }

  bool turn() {
    if (!scene_) {
      scene_ = script_.below(2) == 0 ? make_producer_scene(script_) : make_consumer_scene(script_);
    } else if (!script_.done() && steps_++ < Scene::kMostSteps) {
      scene_->step(script_);
    } else if (scene_->has_settled()) {
      return false;
    }
    require(Clock::now() < give_up_at_, "a good consumer gets every frame");
    return true;
  }

  Script script_;
  EventLoop& loop_;
  std::unique_ptr<Scene> scene_;
  unsigned steps_ = 0;
  Deadline give_up_at_ = deadline_after_ms(40'000);
  std::promise<void> over_;
};

}  // namespace

const std::shared_ptr<Gpu>& test_gpu() {
  // Calling it keeps the simulated driver linked in, and so it is the one that the library loads.
  require(cuInit(0) == CUDA_SUCCESS, "the simulated driver starts");
  static const auto* const gpu = new std::shared_ptr<Gpu>(Gpu::primary(0));
  return *gpu;
}

void session(Input input) {
  static const auto* const loop = new std::shared_ptr<EventLoop>(EventLoop::shared());
  Performance(input, **loop).run();
  wait_for_cleanup();
}

}  // namespace cudaipc::fuzz
