#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/export.hpp"
#include "base/time.hpp"
#include "base/warnings.hpp"
#include "session/core_handle.hpp"
#include "session/producer/publisher.hpp"
#include "video/video_options.hpp"

namespace cudaipc {

struct ServerOptions {
  explicit ServerOptions(const cudaipc_video_options& video_options) : video(video_options) {}

  std::string path;
  std::string address;
  VideoOptions video;
  std::optional<Transport> transport;  // Nothing for the best that works.
  unsigned perms = 0600;
  uint32_t max_clients = 256;
  uint64_t memory_budget = 0;  // 0 = half of the device's memory.
  uint64_t max_frames = 0;     // 0 = all.
  bool on_demand = false;

  // The command's rules for damaged files: one that is shorter than its header says is refused, and
  // frames at the end that cannot be decoded are left out.
  bool refuses_truncated_file = false;
  bool ends_at_last_good_frame = false;
};

// It is a plain value. The fields up to `format` are set once the file has been indexed.
struct ServerStatus {
  TrackRef track;
  uint64_t length = 0;
  uint64_t memory_budget = 0;
  uint64_t estimated_bytes = 0;  // The least budget that would do.
  Transport transport = Transport::Host;
  bool uses_nvdec = false;
  FormatRef format;       // That of frame 0.
  uint64_t readable = 0;  // The frames that readers can ask for now.
  uint64_t bytes = 0;
};

class ServerCore;

// Decodes a file into shared memory on a thread of its own, and serves its frames by index. A C
// handle or the command owns it, and any thread may call it.
class CUDAIPC_EXPORT Server {
 public:
  // Returns at once. It listens once the file is indexed and is known to fit.
  explicit Server(ServerOptions options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Stops decoding, and closes the publisher.
  ~Server();

  // These return false at `deadline`, and throw once the server has failed.
  bool wait_until_listening(Deadline deadline);
  // Waits until no reader has to wait for the stream's end. On demand, that is at once.
  bool wait_until_complete(Deadline deadline);

  [[nodiscard]] ServerStatus status() const;
  [[nodiscard]] Warnings& warnings() const;

 private:
  CoreHandle<ServerCore> core_;
};

}  // namespace cudaipc
