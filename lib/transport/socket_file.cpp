#include "transport/socket_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "base/error.hpp"

namespace cudaipc {
namespace {

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

bool is_file_of(const std::string& path, const Fd& fd) {
  struct stat opened{};
  const auto named = status_of(path);
  return named && fstat(fd.get(), &opened) == 0 && named->st_ino == opened.st_ino;
}

}  // namespace

void throw_address_in_use(const Address& address) {
  throw Error(Errc::AddressInUse, "The address " + address.quoted() +
                                      " is in use by another producer. Stop that one, or choose "
                                      "another address.");
}

bool has_our_lock_file(const std::string& path) {
  const auto socket = status_of(path);
  const auto lock = status_of(path + ".lock");
  return socket && lock && S_ISSOCK(socket->st_mode) && S_ISREG(lock->st_mode) &&
         lock->st_size == 0;
}

SocketFile::SocketFile(const Address& address, unsigned perms)
    : address_(address), perms_(perms), lock_path_(address.path() + ".lock") {
  lock();
  try {
    remove_stale_socket();
  } catch (...) {
    remove_lock_file();
    throw;
  }
}

SocketFile::~SocketFile() {
  // Somebody may have removed our socket and put a file of their own in its place.
  if (is_ours()) unlink(address_.path().c_str());
  remove_lock_file();
}

bool SocketFile::is_ours() const {
  const auto socket = status_of(address_.path());
  return socket && S_ISSOCK(socket->st_mode) && socket->st_ino == socket_inode_;
}

void SocketFile::bind(const Fd& socket) {
  // bind() copies the socket's own mode, less the umask. chmod() then undoes the umask.
  fchmod(socket.get(), perms_);
  if (::bind(socket.get(), address_.socket_address(), address_.socket_address_size()) != 0) {
    fail(errno);
  }
  if (const auto made = status_of(address_.path())) socket_inode_ = made->st_ino;
  if (chmod(address_.path().c_str(), perms_) != 0) fail(errno);
}

void SocketFile::lock() {
  const auto open_for = [this](int access) {
    return Fd(open(lock_path_.c_str(), access | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
                   (perms_ & 0666) | 0600));
  };
  // The last owner removes the file as it leaves, so the one that we locked may be gone already.
  do {
    // NFS locks only a file that is open for writing. Another user's stale file may be read-only.
    lock_ = open_for(O_RDWR);
    if (!lock_ && errno == EACCES) lock_ = open_for(O_RDONLY);
    if (!lock_) fail(errno);
    if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) fail(errno == EWOULDBLOCK ? EADDRINUSE : errno);
  } while (!is_file_of(lock_path_, lock_));
}

void SocketFile::remove_stale_socket() const {
  const auto existing = status_of(address_.path());
  if (!existing) return;
  if (!S_ISSOCK(existing->st_mode)) {
    throw Error(Errc::Address, "The address " + address_.quoted() +
                                   " names a file that is not a socket. It is left alone: remove "
                                   "it, or choose another address.");
  }
  // A stock sink takes no lock, so ask the socket itself as well.
  const int problem = address_.try_connect().second;
  if (problem == 0 || problem == EAGAIN || problem == EPROTOTYPE) fail(EADDRINUSE);
  if (problem != ECONNREFUSED && problem != ENOENT) fail(problem);
  if (unlink(address_.path().c_str()) != 0 && errno != ENOENT) fail(errno);
}

void SocketFile::remove_lock_file() const noexcept {
  // Ours are empty. One with content is somebody's own file that happens to have the name.
  const auto file = status_of(lock_path_);
  if (file && S_ISREG(file->st_mode) && file->st_size == 0 && is_file_of(lock_path_, lock_)) {
    unlink(lock_path_.c_str());
  }
}

void SocketFile::fail(int error_number) const {
  switch (error_number) {
    case EADDRINUSE:
      throw_address_in_use(address_);
    case ENOENT:
    case ENOTDIR:
      throw Error(Errc::Address, "The folder of " + address_.quoted() +
                                     " does not exist. Create it, or choose another address.");
    case EACCES:
    case EPERM:
    case EROFS:
      throw Error(Errc::Permission, "Permission denied for " + address_.quoted() +
                                        ". Choose a folder that this user can write to.");
    default:
      throw system_error("listen on " + address_.quoted(), error_number);
  }
}

}  // namespace cudaipc
