#include "session/consumer/store.hpp"

#include "base/limits.hpp"
#include "base/option_checks.hpp"
#include "session/consumer/connector.hpp"
#include "session/consumer/store_connection.hpp"

namespace cudaipc {

// Waits for the connection.
class StoreCore : public std::enable_shared_from_this<StoreCore> {
 public:
  explicit StoreCore(StoreOptions options)
      : options_(std::move(options)), address_(options_.address) {
    check_range("max-held", options_.max_held, 0, limits::kMaxHeld);
  }

  void dial() {
    Connector::Callbacks callbacks;
    callbacks.on_greeted = [weak = weak_from_this()](Channel channel, wire::Greeting greeting) {
      if (const auto self = weak.lock()) self->on_greeted(std::move(channel), std::move(greeting));
    };
    callbacks.on_failed = [weak = weak_from_this(),
                           name = address_.quoted()](const std::optional<Error>& error) {
      const Error empty(Errc::ProducerLost, "The stream at " + name + " ended without any video.");
      if (const auto self = weak.lock()) self->fail(error.value_or(empty));
    };
    const std::lock_guard lock(mutex_);
    connector_ =
        Connector::start(address_, {}, options_.connection_timeout_ms, std::move(callbacks));
  }

  // Null at `deadline`.
  std::shared_ptr<StoreConnection> connection(Deadline deadline) {
    std::unique_lock lock(mutex_);
    while (!connection_ && !failure_ && Clock::now() < deadline)
      wait_until(changed_, lock, deadline);
    if (failure_) throw Error(*failure_);
    return connection_;
  }

  bool has_failed() {
    const std::lock_guard lock(mutex_);
    return failure_ || (connection_ && !connection_->is_connected());
  }

  void fail(const Error& error) {
    const std::lock_guard lock(mutex_);
    failure_ = error;
    connector_.reset();
    if (connection_) std::exchange(connection_, nullptr)->leave();
    changed_.notify_all();
  }

 private:
  void on_greeted(Channel channel, wire::Greeting greeting) {
    if (!greeting.offer) {
      throw Error(Errc::Refused, "The producer at " + address_.quoted() +
                                     " is a stock cudaipcsink, which keeps no frames by "
                                     "index. Use cudaipcsink2 there, with history.");
    }
    const auto connection = StoreConnection::make(
        std::move(channel), ProducerConnection::Setup{address_, std::move(greeting),
                                                      options_.max_held, options_.choose_gpu,
                                                      std::make_shared<ConsumerCounters>(), [] {}});
    connection->start();
    const std::lock_guard lock(mutex_);
    if (!failure_) connection_ = connection;
    changed_.notify_all();
  }

  StoreOptions options_;
  Address address_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Connector> connector_;
  std::shared_ptr<StoreConnection> connection_;
  std::optional<Error> failure_;
};

Store::Store(StoreOptions options) : core_(std::make_shared<StoreCore>(std::move(options))) {
  core_->dial();
}

Store::~Store() {
  close();
}

std::optional<uint64_t> Store::length(Deadline deadline) {
  const auto connection = core_->connection(deadline);
  return connection ? connection->length(deadline) : std::nullopt;
}

Frame Store::get(uint64_t index, Deadline deadline) {
  const auto connection = core_->connection(deadline);
  return connection ? connection->get(index, deadline) : Frame();
}

bool Store::keeps_every_frame() const {
  const auto connection = core_->connection(kNoWait);
  return connection && connection->keeps_every_frame();
}

bool Store::has_failed() const {
  return core_->has_failed();
}

void Store::close() noexcept {
  if (!core_.inherited()) core_.unchecked().fail(Error(Errc::Closed, "The store is closed."));
}

}  // namespace cudaipc
