#include "floor.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace cudaipc::bench {
namespace {

// The first message, which tells the consumer where the frames are. It is a plain value.
struct Greeting {
  uint64_t frame_bytes = 0;
  CUipcMemHandle handle{};
};

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

int new_socket() {
  return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

// Calls bind() or connect().
void attach(decltype(&connect) call, const Socket& socket, const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) throw std::runtime_error(path + " is too long");
  path.copy(address.sun_path, path.size());
  require(call(socket.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          path.c_str());
}

template <typename Message>
void send_message(const Socket& socket, const Message& message) {
  require(::send(socket.fd(), &message, sizeof message, MSG_NOSIGNAL) == sizeof message, "send");
}

template <typename Message>
bool receive_message(const Socket& socket, Message& message) {
  return recv(socket.fd(), &message, sizeof message, MSG_WAITALL) == sizeof message;
}

}  // namespace

Socket::Socket(int fd) : fd_(fd) {
  require(fd >= 0, "socket");
}

Socket::~Socket() {
  close(fd_);
}

Pixels Ring::frame(uint64_t number) const {
  Pixels pixels;
  pixels.data = reinterpret_cast<uint8_t*>(base + number % kFrames * frame_bytes);
  pixels.size = frame_bytes;
  pixels.planes[0] = {.offset = 0, .stride = frame_bytes, .row_bytes = frame_bytes, .rows = 1};
  pixels.on_gpu = true;
  pixels.stream = Gpu::get()->stream();
  return pixels;
}

BareProducer::BareProducer(const std::string& address, uint64_t frame_bytes)
    : listener_(new_socket()) {
  attach(bind, listener_, address);
  require(listen(listener_.fd(), 1) == 0, "listen");
  ring_.frame_bytes = frame_bytes;
  const Gpu::Scope scope;
  if (frame_bytes != 0) CUDA_CALL(cuMemAlloc, &ring_.base, frame_bytes * Ring::kFrames);
}

BareProducer::~BareProducer() {
  const Gpu::Scope scope;
  if (ring_.base != 0) CuMemFree(ring_.base);
}

void BareProducer::accept_consumer() {
  connection_ = std::make_unique<Socket>(accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  Greeting greeting{.frame_bytes = ring_.frame_bytes};
  const Gpu::Scope scope;
  if (ring_.base != 0) CUDA_CALL(cuIpcGetMemHandle, &greeting.handle, ring_.base);
  send_message(*connection_, greeting);
}

Sent BareProducer::send(const Work& work) {
  if (!connection_) accept_consumer();
  Sent sent;
  sent.begun = sent.push_start = now();
  if (work.write) {
    const Pixels pixels = ring_.frame(sent_);
    pixels.fill(stamp_of(sent.begun));
    sent.push_start = now();
    pixels.wait();
  }
  send_message(*connection_, sent.begun);
  sent.push_end = now();
  ++sent_;
  return sent;
}

BareConsumer::BareConsumer(const std::string& address) : socket_(new_socket()) {
  attach(connect, socket_, address);
  thread_ = std::thread([this] {
    try {
      receive();
    } catch (const std::exception& error) {
      note_failure(error.what());
    }
  });
}

BareConsumer::~BareConsumer() {
  shutdown(socket_.fd(), SHUT_RDWR);
  thread_.join();
  const Gpu::Scope scope;
  if (ring_.base != 0) CuIpcCloseMemHandle(ring_.base);
}

void BareConsumer::receive() {
  Greeting greeting;
  if (!receive_message(socket_, greeting)) return;
  ring_.frame_bytes = greeting.frame_bytes;
  const Gpu::Scope scope;
  if (ring_.frame_bytes != 0) {
    CUDA_CALL(cuIpcOpenMemHandle, &ring_.base, greeting.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  }
  uint64_t begun = 0;
  for (uint64_t number = 0; receive_message(socket_, begun); ++number) {
    meter_.arrive(begun, [&](const auto& read) { read(ring_.frame(number)); });
  }
}

}  // namespace cudaipc::bench
