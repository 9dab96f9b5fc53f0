#pragma once

#include <string>
#include <thread>

#include "meters.hpp"

// The least that any design can do: one message a frame over a Unix socket, about memory that both
// processes have mapped beforehand.
namespace cudaipc::bench {

// Closes a socket when it goes. A BareProducer or BareConsumer owns it, and any thread may read it.
class Socket {
 public:
  explicit Socket(int fd);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  [[nodiscard]] int fd() const { return fd_; }

 private:
  int fd_;
};

// A few frames on the GPU, or nothing if `frame_bytes` is 0. It is a plain value.
struct Ring {
  static constexpr uint64_t kFrames = 32;

  CUdeviceptr base = 0;
  uint64_t frame_bytes = 0;

  [[nodiscard]] Pixels frame(uint64_t number) const;
};

// Sends one message for each frame. The Worker owns it, and one sending thread calls it.
class BareProducer : public Sender {
 public:
  BareProducer(const std::string& address, uint64_t frame_bytes);
  ~BareProducer() override;

  // The first call waits for the consumer.
  Sent send(const Work& work) override;

 private:
  void accept_consumer();

  Socket listener_;
  std::unique_ptr<Socket> connection_;
  Ring ring_;
  uint64_t sent_ = 0;
};

// Receives those messages on a thread of its own. The Worker owns it, and calls it on the main
// thread.
class BareConsumer {
 public:
  explicit BareConsumer(const std::string& address);
  ~BareConsumer();

  Meter& meter() { return meter_; }

 private:
  void receive();

  Socket socket_;
  Ring ring_;
  Meter meter_;
  std::thread thread_;
};

}  // namespace cudaipc::bench
