#include "transport/address.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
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

// `quoted` is the whole URI, for errors.
std::string address_in(std::string_view uri, const std::string& quoted) {
  uri.remove_prefix(kUriScheme.size());
  if (uri.find('?') != std::string_view::npos) {
    throw Error(Errc::Address, "The address " + quoted +
                                   " has a query, which only GStreamer's URI handler takes. Give "
                                   "those settings as options, or write a ? in a name as %3F.");
  }
  std::string plain;
  for (size_t at = 0; at < uri.size(); ++at) {
    auto byte = static_cast<uint8_t>(uri[at]);
    if (byte == '%') {
      const std::string_view digits = uri.substr(at + 1, 2);
      const char* const end = std::to_address(digits.end());
      if (digits.size() != 2 || std::from_chars(end - 2, end, byte, 16).ptr != end) {
        throw Error(Errc::Address,
                    "The address " + quoted + " has a broken % escape. Write a % itself as %25.");
      }
      at += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain.empty() ? kDefaultAddress : plain;
}

// An empty file may be a placeholder, which a socket is about to replace.
void refuse_file_at(const std::string& path, const std::string& quoted) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return;
  throw Error(Errc::Address, "The address " + quoted +
                                 " is a file, not a socket. Read a video with cudaipc.Video, or "
                                 "give it an address with `cudaipc serve` or cudaipc.serve().");
}

}  // namespace

bool is_uri(std::string_view text) {
  return std::ranges::equal(text.substr(0, kUriScheme.size()), kUriScheme, {}, [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
}

Address::Address(const std::string& given) : quoted_("\"" + printable(given) + "\"") {
  const std::string text = is_uri(given) ? address_in(given, quoted_) : given;
  constexpr size_t kLongest = sizeof socket_address_.sun_path - 1;
  if (text.empty() || text == "@" || text.find('\0') != std::string::npos) {
    throw Error(Errc::Address, "The address " + quoted_ +
                                   " is empty or holds a NUL. Give a socket's path, or @name.");
  }
  if (text.size() > kLongest) {
    refuse_file_at(text, quoted_);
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

void Address::refuse_file() const {
  if (!is_abstract()) refuse_file_at(path_, quoted_);
}

void Address::throw_if_lasting(int error_number) const {
  if (error_number != ENOENT) refuse_file();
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
