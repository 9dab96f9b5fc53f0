#pragma once

#include <functional>
#include <memory>
#include <string>

namespace cudaipc {

class Inotify;

// Calls a function on the I/O thread when a file is deleted, moved or replaced, and now and then
// for other changes. It costs no wake-ups otherwise. Any one thread owns it. As with an
// EventLoop::Watch, the function may still run just after this object has gone.
class FileWatch {
 public:
  // Throws if the file cannot be watched.
  FileWatch(const std::string& path, std::function<void()> on_change);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

 private:
  std::shared_ptr<Inotify> inotify_;
  int id_;
};

}  // namespace cudaipc
