#include "transport/file_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "base/error.hpp"
#include "base/event_loop.hpp"
#include "base/fd.hpp"
#include "base/work_queue.hpp"

namespace cudaipc {

// A user may have only 128 inotify instances, so all watches of a process share this one. They own
// it together. Any thread adds and removes watches, and the I/O thread reads the events.
class Inotify : public std::enable_shared_from_this<Inotify> {
 public:
  Inotify() : fd_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    if (!fd_) throw system_error("make an inotify instance", errno);
  }
  Inotify(const Inotify&) = delete;
  Inotify& operator=(const Inotify&) = delete;

  ~Inotify() {
    watch_.cancel();
    // The kernel takes some milliseconds to close one.
    run_cleanup([fd = std::make_shared<Fd>(std::move(fd_))] {});
  }

  int add(const std::string& path, std::function<void()> on_change) {
    const std::lock_guard lock(mutex_);
    if (!watch_) {
      watch_ = loop_->watch(fd_.get(), [weak = weak_from_this()](bool) {
        if (const auto self = weak.lock()) self->read_event();
      });
    }
    // A deletion shows as a change of attributes, since a bound socket keeps its file's inode.
    const int id = inotify_add_watch(fd_.get(), path.c_str(),
                                     IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF | IN_DONT_FOLLOW);
    if (id < 0) throw system_error("watch a file", errno);
    functions_[id] = std::move(on_change);
    return id;
  }

  void remove(int id) {
    const std::lock_guard lock(mutex_);
    functions_.erase(id);
    inotify_rm_watch(fd_.get(), id);
  }

 private:
  void read_event() {
    // The events of a watched file, unlike those of a folder, have no name after them.
    inotify_event event{};
    if (read(fd_.get(), &event, sizeof event) != sizeof event) return;
    std::unique_lock lock(mutex_);
    const auto found = functions_.find(event.wd);
    if (found == functions_.end()) return;
    const auto function = found->second;
    lock.unlock();
    function();
  }

  std::shared_ptr<EventLoop> loop_ = EventLoop::shared();
  Fd fd_;
  std::mutex mutex_;
  std::map<int, std::function<void()>> functions_;
  EventLoop::Watch watch_;
};

FileWatch::FileWatch(const std::string& path, std::function<void()> on_change)
    : inotify_(shared_per_process<Inotify>()), id_(inotify_->add(path, std::move(on_change))) {}

FileWatch::~FileWatch() {
  inotify_->remove(id_);
}

}  // namespace cudaipc
