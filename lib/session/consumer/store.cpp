#include "session/consumer/store.hpp"

#include "base/limits.hpp"
#include "base/option_checks.hpp"
#include "session/consumer/connector.hpp"
#include "session/consumer/store_connection.hpp"

namespace cudaipc {
namespace {

// A Store's listener, which its connection calls and may outlive. Any thread may use it.
class SharedListener {
 public:
  // Once this returns, the former function is not running and is never called again.
  void set(std::function<void()> function) {
    const std::lock_guard lock(mutex_);
    function_ = std::move(function);
  }

  void call() {
    const std::lock_guard lock(mutex_);
    if (function_) function_();
  }

 private:
  std::mutex mutex_;
  std::function<void()> function_;
};

}  // namespace

// Makes a Store's one connection, and lets callers wait for it. The Store owns it. The I/O thread
// completes it, and any thread may call it.
class StoreCore : public std::enable_shared_from_this<StoreCore> {
 public:
  explicit StoreCore(StoreOptions options)
      : options_(std::move(options)), address_(options_.address) {
    check_range("max-held", options_.max_held, 0, limits::kMaxHeld);
    address_.refuse_file();
  }

  void connect() {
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
    connector_ = Connector::start({address_, options_.connection_timeout_ms, Delivery::Store}, {},
                                  std::move(callbacks));
  }

  // Null at `deadline`.
  std::shared_ptr<StoreConnection> connection(Deadline deadline) {
    std::unique_lock lock(mutex_);
    while (!connection_ && !failure_ && Clock::now() < deadline) {
      wait_until(changed_, lock, deadline);
    }
    if (failure_) throw Error(*failure_);
    return connection_;
  }

  StoreIdentity identity() {
    const std::lock_guard lock(mutex_);
    return connection_ ? connection_->identity() : options_.expected;
  }

  void fail(const Error& error) {
    const std::lock_guard lock(mutex_);
    failure_ = error;
    connector_.reset();
    if (connection_) std::exchange(connection_, nullptr)->leave();
    changed_.notify_all();
    listener_->call();
  }

  SharedListener& listener() { return *listener_; }

 private:
  void on_greeted(Channel channel, wire::Greeting greeting) {
    if (!greeting.offer) {
      throw Error(Errc::Refused, "The producer at " + address_.quoted() +
                                     " is a stock cudaipcsink, which keeps no frames by "
                                     "index. Use cudaipcsink2 there, with history.");
    }
    const auto connection = std::make_shared<StoreConnection>(
        std::move(channel),
        ProducerConnection::Setup{address_, std::move(greeting), options_.max_held,
                                  options_.choose_gpu, std::make_shared<ConsumerCounters>(),
                                  [listener = listener_] { listener->call(); }, clock_offset_},
        options_.expected);
    connection->start();
    const std::lock_guard lock(mutex_);
    if (!failure_) connection_ = connection;
    changed_.notify_all();
    listener_->call();
  }

  const StoreOptions options_;
  const Address address_;
  const int64_t clock_offset_ = monotonic_clock_offset();
  const std::shared_ptr<SharedListener> listener_ = std::make_shared<SharedListener>();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Connector> connector_;
  std::shared_ptr<StoreConnection> connection_;
  std::optional<Error> failure_;
};

namespace {

// A request that was made before its Store had connected. FrameRequest says who owns and calls it.
class EarlyRequest final : public FrameRequest {
 public:
  EarlyRequest(StoreCore& core, std::span<const uint64_t> indices)
      : core_(core), indices_(indices.begin(), indices.end()) {}

  std::optional<FrameResult> take(size_t position) override {
    if (!request_) {
      const auto connection = core_.connection(kNoWait);
      if (!connection) return std::nullopt;
      request_ = connection->request(indices_);
    }
    return request_->take(position);
  }

 private:
  StoreCore& core_;
  std::vector<uint64_t> indices_;
  std::unique_ptr<FrameRequest> request_;
};

}  // namespace

Store::Store(StoreOptions options) : core_(std::make_shared<StoreCore>(std::move(options))) {
  core_->connect();
}

Store::~Store() {
  if (!core_.inherited()) core_.unchecked().listener().set(nullptr);
  close();
}

FormatRef Store::format() {
  return wait_for_format(kNoWait);
}

FormatRef Store::wait_for_format(Deadline deadline) {
  const auto connection = core_->connection(deadline);
  return connection ? connection->format() : nullptr;
}

FrameSource::Range Store::range() {
  const auto connection = core_->connection(kNoWait);
  return connection ? connection->range() : Range{};
}

bool Store::keeps_every_frame() const {
  const auto connection = core_->connection(kNoWait);
  return connection && connection->keeps_every_frame();
}

std::unique_ptr<FrameRequest> Store::request(std::span<const uint64_t> indices) {
  if (const auto connection = core_->connection(kNoWait)) return connection->request(indices);
  return std::make_unique<EarlyRequest>(core_.unchecked(), indices);
}

void Store::set_listener(std::function<void()> listener) {
  core_->listener().set(std::move(listener));
}

std::optional<uint64_t> Store::length(Deadline deadline) {
  const auto connection = core_->connection(deadline);
  return connection ? connection->length(deadline) : std::nullopt;
}

Frame Store::get(uint64_t index, Deadline deadline) {
  const auto connection = core_->connection(deadline);
  return connection ? connection->get(index, deadline) : Frame();
}

std::optional<IndexSpan> Store::locate(uint64_t clock_time, Deadline deadline) {
  const auto connection = core_->connection(deadline);
  return connection ? connection->locate(clock_time, deadline) : std::nullopt;
}

std::optional<StorePin> Store::pin(IndexSpan wanted, Deadline deadline) {
  const auto connection = core_->connection(deadline);
  const auto granted = connection ? connection->pin(wanted, deadline) : std::nullopt;
  if (!granted) return std::nullopt;
  const auto unpin = [weak = std::weak_ptr(connection), id = granted->id](void*) {
    if (const auto open = weak.lock()) open->unpin(id);
  };
  return StorePin{granted->span, std::shared_ptr<void>(nullptr, unpin)};
}

StoreIdentity Store::identity() const {
  return core_->identity();
}

void Store::close() noexcept {
  if (!core_.inherited()) core_.unchecked().fail(Error(Errc::Closed, "The store is closed."));
}

std::function<std::shared_ptr<FrameSource>()> store_opener(StoreOptions options) {
  return [options = std::move(options), last = std::shared_ptr<Store>()]() mutable {
    if (last) options.expected = std::exchange(last, nullptr)->identity();
    return last = std::make_shared<Store>(options);
  };
}

}  // namespace cudaipc
