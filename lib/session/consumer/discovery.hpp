#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "session/consumer/inspect.hpp"

namespace cudaipc {

// The first five are the values of cudaipc_stream_state.
enum class StreamState : uint8_t { Live, Ended, Frozen, Stale, Unreachable, Gone };

CUDAIPC_EXPORT const char* name_of(StreamState state);

// What there is at one address. It is a plain value.
struct FoundStream {
  std::string address;
  StreamState state = StreamState::Live;
  std::optional<PublisherStats> report = std::nullopt;  // If it is live or has ended.
  std::string problem = {};                             // Otherwise, why there is none.
};

// Finds the streams in some folders, and asks all their producers at once, so that a frozen one
// delays no other. It connects only to sockets that have our lock file beside them. Its caller owns
// it, and one thread at a time calls it.
class CUDAIPC_EXPORT Discovery {
 public:
  // A producer that has not answered within `timeout` is frozen. Throws Errc::Address for a folder
  // that cannot be read. Without any, it takes those of CUDAIPC_FOLDERS, or else /tmp.
  Discovery(std::vector<std::string> folders, Clock::duration timeout);
  Discovery(const Discovery&) = delete;
  Discovery& operator=(const Discovery&) = delete;
  ~Discovery();

  // Looks at the folders, and asks whoever is not being asked already.
  void scan();
  // Asks at one address, wherever that is.
  void ask(const std::string& address);
  // The next stream whose state is known. Nothing at `deadline`, or if there are no more.
  std::optional<FoundStream> next(Deadline deadline);
  [[nodiscard]] bool is_done() const;

  // All that next() gives by `deadline`, in the order of their addresses.
  std::vector<FoundStream> gather(Deadline deadline);
  // Scans, and gives the streams that have come, gone, or changed their state or caps.
  std::vector<FoundStream> changes();

 private:
  // A frozen producer's request stays open, so that more of them do not fill its backlog.
  struct Request {
    Inspection inspection;
    Deadline expires;  // kForever once it has been given as frozen.
  };

  void start_requests();
  void wait_for_answers(Deadline deadline);
  // Whether the request is over.
  bool read_answer(const std::string& address, Request& request);
  void add_failure(const std::string& address, const Error& error);
  [[nodiscard]] size_t undecided() const;

  std::vector<std::string> folders_;
  Clock::duration timeout_;
  std::map<std::string, ino_t> sockets_;  // As of the last scan.
  std::deque<std::string> unasked_;
  std::map<std::string, Request> requests_;
  std::deque<FoundStream> found_;
  std::map<std::string, std::pair<StreamState, std::string>> shown_;  // By changes(), with caps.
};

}  // namespace cudaipc
