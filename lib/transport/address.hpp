#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>
#include <string_view>

#include "base/export.hpp"
#include "base/fd.hpp"

namespace cudaipc {

inline constexpr const char* kDefaultAddress = "/tmp/gst.cuda.ipc";
inline constexpr std::string_view kUriScheme = "cudaipc://";

CUDAIPC_EXPORT bool is_uri(std::string_view text);

// A socket's path, "@name" for an abstract socket, or a URI of either. It is an immutable value.
class CUDAIPC_EXPORT Address {
 public:
  // Throws Errc::Address for one that can never work.
  explicit Address(const std::string& given);

  [[nodiscard]] bool is_abstract() const { return path_.empty(); }
  // Absolute, so that it still holds after a change of directory.
  [[nodiscard]] const std::string& path() const { return path_; }
  // For messages.
  [[nodiscard]] const std::string& quoted() const { return quoted_; }
  [[nodiscard]] const sockaddr* socket_address() const {
    return reinterpret_cast<const sockaddr*>(&socket_address_);
  }
  [[nodiscard]] socklen_t socket_address_size() const { return size_; }

  // Never blocks. Gives a socket, or an empty Fd and the errno. With `lossless`, the socket gets a
  // name that is_named_lossless() recognises.
  [[nodiscard]] std::pair<Fd, int> try_connect(bool lossless = false) const;
  // Throws Errc::Address if the path names a file with content, such as a video.
  void refuse_file() const;
  // Throws unless a failure to connect with this errno may pass with time.
  void throw_if_lasting(int error_number) const;
  // Why nobody answers, as a sentence.
  [[nodiscard]] std::string why_unanswered(int error_number) const;

 private:
  std::string path_;
  std::string quoted_;
  sockaddr_un socket_address_{};
  socklen_t size_ = 0;
};

// A consumer may not speak before it is greeted, which is when the first frame is at hand. So it
// says in its socket's name that this frame must wait for it. Older producers ignore the name.
bool is_named_lossless(const sockaddr_un& peer, socklen_t size);

// Non-blocking and closed on exec.
Fd make_stream_socket();

}  // namespace cudaipc
