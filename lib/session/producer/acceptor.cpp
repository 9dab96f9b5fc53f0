#include "session/producer/acceptor.hpp"

#include "base/log.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {

Acceptor::Acceptor(ProducerContext& context, unsigned perms)
    : context_(context), perms_(perms), listener_(std::in_place, context.address, perms) {}

void Acceptor::start(OnConnection on_connection) {
  on_connection_ = std::move(on_connection);
  watch_socket();
  watch_file();
  if (listener_->enforces_perms()) return;
  context_.warn("This kernel does not tell who connects, so perms cannot keep other users from " +
                context_.address.quoted() + ". Use a path as the address.");
}

void Acceptor::stop() {
  stopped_ = true;
  restore_timer_.cancel();
  file_watch_.reset();
  socket_watch_.cancel();
  listener_.reset();
}

void Acceptor::watch_socket() {
  if (!listener_) return;
  socket_watch_.cancel();
  socket_watch_ = context_.loop->watch(
      listener_->fd(), [step = context_.locked([this] { accept_waiting(); })](bool) { step(); });
}

void Acceptor::accept_waiting() {
  // Past this many, the I/O thread serves the other sockets before it comes back.
  constexpr int kMostAtOnce = 64;
  try {
    for (int count = 0; listener_ && count < kMostAtOnce; ++count) {
      auto connection = listener_->accept();
      if (!connection) return;
      on_connection_(std::move(*connection));
      listener_->refill_reserve();
    }
  } catch (const Error& error) {
    // The connection is still waiting, so the I/O thread would spin if it went on listening now.
    context_.warn(error.what());
    socket_watch_ = context_.loop->call_at(Clock::now() + time_limits::kAcceptRetry,
                                           context_.locked([this] { watch_socket(); }));
  }
}

void Acceptor::watch_file() {
  if (context_.address.is_abstract()) return;
  const auto check_soon = [this] {
    if (stopped_) return;
    restore_timer_ = context_.loop->call_at(Clock::now() + time_limits::kSocketRestoreDelay,
                                            context_.locked([this] { restore_socket(); }));
  };
  try {
    file_watch_.emplace(context_.address.path(), context_.locked(check_soon));
  } catch (const Error& error) {
    CUDAIPC_LOG(Socket, Warning,
                context_.address.quoted() + ": A deletion of the socket will not be noticed. " +
                    error.what());
  }
  // It may have been deleted before the watch began.
  if (!listener_->is_at_its_address()) check_soon();
}

void Acceptor::restore_socket() {
  if (stopped_ || (listener_ && listener_->is_at_its_address())) return;
  accept_waiting();
  socket_watch_.cancel();
  file_watch_.reset();
  // This frees the lock file too, so that another producer can start if this one cannot go on.
  listener_.reset();
  const std::string deleted = "The socket " + context_.address.quoted() + " was deleted";
  try {
    listener_.emplace(context_.address, perms_);
    watch_socket();
    watch_file();
    context_.warn(deleted + ", and has been made again. Keep clean-up jobs away from it.");
  } catch (const Error& error) {
    socket_watch_.cancel();
    listener_.reset();
    context_.warn(deleted + ", so no new consumer can connect. " + error.what());
    if (error.code() == Errc::AddressInUse) return;
    restore_timer_ = context_.loop->call_at(Clock::now() + time_limits::kSocketRestoreRetry,
                                            context_.locked([this] { restore_socket(); }));
  }
}

}  // namespace cudaipc
