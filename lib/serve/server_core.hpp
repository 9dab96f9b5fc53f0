#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "serve/feeder.hpp"
#include "serve/server.hpp"
#include "video/video.hpp"

namespace cudaipc {

// The thread and the state of a Server, whose header says what the methods do. The Server and that
// thread own it together, and any thread may call it. Its lock comes before the publisher's.
class ServerCore : public std::enable_shared_from_this<ServerCore> {
 public:
  enum class Stage : uint8_t { Indexing, Listening, Complete };

  explicit ServerCore(ServerOptions options);
  // The second half of construction, which needs shared_from_this().
  void start();

  bool wait_for(Stage stage, Deadline deadline);
  ServerStatus status();
  Warnings& warnings() { return *warnings_; }
  void close() noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;

  // These run on the server's thread.
  void run();
  // False once there is nothing more to do.
  bool step();
  void open(const TrackRef& track);
  void make_plan(const TrackRef& track, DecoderPool& decoders);
  [[nodiscard]] std::string content_id(const VideoTrack& track) const;
  void reach(Stage stage);
  void fail(const Error& error);
  void let_go();

  const ServerOptions options_;
  const std::filesystem::path path_;  // Absolute, since the working folder may change.
  const std::shared_ptr<Warnings> warnings_ = std::make_shared<Warnings>();
  // The caller's context may be entered even just after close().
  std::optional<Gpu::Use> context_use_;
  std::optional<Video> video_;

  // Only the server's thread sets these, so that thread may read them without the lock.
  std::mutex mutex_;
  std::condition_variable changed_;
  ServerStatus plan_;
  std::unique_ptr<Publisher> publisher_;
  std::unique_ptr<Feeder> feeder_;
  Stage stage_ = Stage::Indexing;
  std::optional<Error> failure_;
  bool has_ended_ = false;

  std::atomic<bool> closed_{false};
};

}  // namespace cudaipc
