#include "transport/address.hpp"

#include <cerrno>
#include <cstddef>
#include <filesystem>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/random_id.hpp"

namespace cudaipc {
namespace {

using namespace std::string_view_literals;

constexpr auto kLosslessPrefix = "\0cudaipc-lossless-"sv;
constexpr size_t kNameOffset = offsetof(sockaddr_un, sun_path);

void name_lossless(const Fd& socket) {
  const std::string name = std::string(kLosslessPrefix) + std::to_string(random_id());
  sockaddr_un own{.sun_family = AF_UNIX, .sun_path = {}};
  name.copy(own.sun_path, name.size());
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&own), kNameOffset + name.size()) != 0) {
    const int problem = errno;
    CUDAIPC_LOG(Socket, Warning,
                std::string("A producer's first frame will not wait for this lossless consumer. ") +
                    system_error("name its socket", problem).what());
  }
}

}  // namespace

Address::Address(const std::string& text) : quoted_("\"" + printable(text) + "\"") {
  constexpr size_t kLongest = sizeof socket_address_.sun_path - 1;
  if (text.empty() || text == "@" || text.find('\0') != std::string::npos) {
    throw Error(Errc::Address, "The address " + quoted_ +
                                   " is empty or holds a NUL. Give a socket's path, or @name.");
  }
  if (text.size() > kLongest) {
    throw Error(Errc::Address, "The address " + quoted_ + " is too long: it has " +
                                   std::to_string(text.size()) + " bytes and a socket allows " +
                                   std::to_string(kLongest) +
                                   ". Use a shorter or relative path, or @name.");
  }
  std::string name = text;
  if (text.starts_with('@')) {
    name[0] = '\0';
  } else {
    std::error_code no_directory;
    path_ = std::filesystem::absolute(text, no_directory);
    if (no_directory) path_ = text;
    if (path_.size() <= kLongest) name = path_;
  }
  socket_address_.sun_family = AF_UNIX;
  name.copy(socket_address_.sun_path, name.size());
  size_ = static_cast<socklen_t>(kNameOffset + name.size());
}

std::pair<Fd, int> Address::try_connect(bool lossless) const {
  Fd socket = make_stream_socket();
  if (lossless) name_lossless(socket);
  if (connect(socket.get(), socket_address(), size_) == 0) return {std::move(socket), 0};
  const int problem = errno;
  return {Fd(), problem};
}

void Address::throw_if_lasting(int error_number) const {
  switch (error_number) {
    case ENOENT:
    case ECONNREFUSED:
    case EAGAIN:
    case EINTR:
      return;
    case EACCES:
    case EPERM:
      throw Error(Errc::Permission,
                  "Permission denied for " + quoted_ +
                      ". Run as the producer's user, or widen the sink's perms and the folder's.");
    default:
      throw Error(Errc::Address, system_error("connect to " + quoted_, error_number).what());
  }
}

std::string Address::why_unanswered(int error_number) const {
  namespace fs = std::filesystem;
  if (error_number == EAGAIN) return "The producer is not accepting connections; is it frozen?";
  if (is_abstract()) {
    return "Start the producer first, in the same network namespace, or check the address.";
  }
  std::error_code ignored;
  if (!fs::is_directory(fs::path(path_).parent_path(), ignored)) {
    return "Its folder does not exist. Check the address, and that the folder is mounted.";
  }
  if (fs::is_socket(path_, ignored)) return "The producer that made the socket has gone; start it.";
  if (fs::exists(path_, ignored)) return "That file is not a socket. Check the address.";
  return "Start the producer first, or check the address.";
}

bool is_named_lossless(const sockaddr_un& peer, socklen_t size) {
  return size >= kNameOffset + kLosslessPrefix.size() &&
         std::string_view(peer.sun_path, kLosslessPrefix.size()) == kLosslessPrefix;
}

Fd make_stream_socket() {
  Fd made(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!made) throw system_error("make a socket", errno);
  return made;
}

}  // namespace cudaipc
