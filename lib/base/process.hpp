#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "base/export.hpp"

// What the library must know about its own process: forks, exit and helper threads.
namespace cudaipc {

// Rises in the child at each fork.
CUDAIPC_EXPORT unsigned fork_generation() noexcept;

// Tells an object made in this process from one inherited through fork. That object owns it, and
// any thread may read it.
class CUDAIPC_EXPORT ProcessStamp {
 public:
  [[nodiscard]] bool inherited() const noexcept { return generation_ != fork_generation(); }
  // Throws Errc::Forked for an inherited object.
  void check() const;

 private:
  unsigned generation_ = fork_generation();
};

// Drops `owner` without running its destructor: an inherited object must not touch what its
// parent still uses, and at exit the driver may be gone.
template <typename Owner>
void abandon(Owner&& owner) {
#ifdef __SANITIZE_ADDRESS__
  // The leak is meant, so the leak checker must still be able to reach it.
  __lsan_ignore_object(new std::remove_reference_t<Owner>(std::move(owner)));
#else
  union Undestroyed {
    explicit Undestroyed(std::remove_reference_t<Owner>&& from) : value(std::move(from)) {}
    ~Undestroyed() {}  // The default would be deleted.
    std::remove_reference_t<Owner> value;
  };
  const Undestroyed kept(std::move(owner));  // NOLINT(bugprone-move-forwarding-reference)
#endif
}

// The process's one T. It is never destroyed, because helper threads may outlive main(), and a
// forked child gets a new one, because the parent's may be locked by a thread that it lacks.
template <typename T>
T& per_process() {
  struct Instance {
    ProcessStamp stamp;
    T value;
  };
  static std::atomic<Instance*> current{nullptr};
  Instance* seen = current.load(std::memory_order_acquire);
  while (seen == nullptr || seen->stamp.inherited()) {
    auto fresh = std::make_unique<Instance>();
    if (current.compare_exchange_strong(seen, fresh.get())) seen = fresh.release();
  }
  return seen->value;
}

// The process's one T for as long as anybody holds it.
template <typename T>
std::shared_ptr<T> shared_per_process() {
  struct Holder {
    std::mutex mutex;
    std::weak_ptr<T> instance;
  };
  auto& holder = per_process<Holder>();
  const std::lock_guard lock(holder.mutex);
  auto instance = holder.instance.lock();
  if (!instance) holder.instance = instance = std::make_shared<T>();
  return instance;
}

// True once exit() has begun; from then on nothing may call the CUDA driver.
CUDAIPC_EXPORT bool process_is_exiting() noexcept;

// Throws Errc::Closed in an exit handler that runs after the helper threads have stopped, where a
// wait for what they bring about would never end.
CUDAIPC_EXPORT void refuse_to_wait_at_exit();

bool on_helper_thread() noexcept;

// Has exit() wait for helper threads to leave their current step. Exit handlers run newest
// first, so call it again after loading a library whose teardown must come later.
CUDAIPC_EXPORT void pause_helpers_at_exit();

// Runs one step of a helper thread. Returns false, without running it, once the process exits.
CUDAIPC_EXPORT bool run_helper_step(const std::function<void()>& step) noexcept;

// Starts a detached thread that receives no signals.
CUDAIPC_EXPORT void start_helper_thread(const char* name, std::function<void()> body);

}  // namespace cudaipc
