#include "session/consumer/store_connection.hpp"

#include "base/limits.hpp"
#include "base/time_limits.hpp"
#include "session/consumer/end_error.hpp"

namespace cudaipc {

using wire::Type;

// Marks its indices as wanted, so that their frames are kept for it however long it takes.
class StoreConnection::Request final : public FrameRequest {
 public:
  Request(std::shared_ptr<StoreConnection> connection, std::span<const uint64_t> indices)
      : connection_(std::move(connection)), untaken_(indices.begin(), indices.end()) {
    const Lock lock(connection_->mutex_);
    connection_->wanted_.insert(indices.begin(), indices.end());
    ask_for_all();
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  ~Request() override {
    const Lock lock(connection_->mutex_);
    for (const auto& index : untaken_) {
      if (index) connection_->stop_wanting(*index);
    }
  }

  std::optional<FrameResult> take(size_t position) override {
    connection_->poll_releases();
    Lock lock(connection_->mutex_);
    const uint64_t index = untaken_.at(position).value();
    auto answer = connection_->poll(index);
    if (!answer) {
      // The stream has grown since the last time, so more of the frames may exist now.
      if (asked_at_count_ != connection_->range_.count) ask_for_all();
      connection_->send_fetches();
      return std::nullopt;
    }
    untaken_[position].reset();
    connection_->stop_wanting(index);
    lock.unlock();
    return connection_->to_result(std::move(*answer));
  }

 private:
  void ask_for_all() {
    asked_at_count_ = connection_->range_.count;
    for (const auto& index : untaken_) {
      if (index && !connection_->arrived_.contains(*index)) connection_->ask_for(*index);
    }
    connection_->send_fetches();
  }

  std::shared_ptr<StoreConnection> connection_;
  std::vector<std::optional<uint64_t>> untaken_;
  uint64_t asked_at_count_ = 0;
};

StoreConnection::StoreConnection(Channel channel, Setup setup, StoreIdentity expected)
    : ProducerConnection(std::move(channel), std::move(setup)), expected_(std::move(expected)) {
  const wire::Offer& offer = *setup_.greeting.offer;
  seen_ = {offer.stream, offer.first_caps.empty() ? setup_.greeting.caps : offer.first_caps,
           offer.content_id, std::nullopt};
  setup_.on_change = [this, listener = std::move(setup_.on_change)] {
    changed_.notify_all();
    listener();
  };
  send(wire::encode(make_hello(Delivery::Store)));
}

std::optional<uint64_t> StoreConnection::length(Deadline deadline) {
  Lock lock(mutex_);
  for (throw_if_failed(); !range_.finished; throw_if_failed()) {
    await_progress();
    if (Clock::now() >= deadline) return std::nullopt;
    wait_until(changed_, lock, deadline);
  }
  return range_.count;
}

Frame StoreConnection::get(uint64_t index, Deadline deadline) {
  poll_releases();
  Lock lock(mutex_);
  auto answer = poll(index);
  if (!answer) {
    wanted_.insert(index);
    const std::shared_ptr<void> wanted(nullptr, [&](void*) { stop_wanting(index); });
    for (; !answer; answer = poll(index)) {
      send_fetches();
      if (Clock::now() >= deadline) return {};
      wait_until(changed_, lock, deadline);
    }
  }
  lock.unlock();
  FrameResult result = to_result(std::move(*answer));
  if (const auto* error = std::get_if<Error>(&result)) throw Error(*error);
  return std::get<Frame>(std::move(result));
}

std::unique_ptr<FrameRequest> StoreConnection::request(std::span<const uint64_t> indices) {
  return std::make_unique<Request>(std::static_pointer_cast<StoreConnection>(shared_from_this()),
                                   indices);
}

FormatRef StoreConnection::format() {
  const Lock lock(mutex_);
  throw_if_failed();
  if (!stream_format_) stream_format_ = parse_caps(setup_.greeting.caps);
  return stream_format_;
}

FrameSource::Range StoreConnection::range() {
  const Lock lock(mutex_);
  throw_if_failed();
  if (!range_.finished) await_progress();
  return is_expected_video_ ? range_ : FrameSource::Range{};
}

bool StoreConnection::keeps_every_frame() const {
  const Lock lock(mutex_);
  return history_ < 0;
}

StoreIdentity StoreConnection::identity() const {
  const Lock lock(mutex_);
  // What was known stands until this producer has proved to have the whole of the same video.
  const bool is_unproven = !is_expected_video_ || (expected_.length && !range_.finished);
  return expected_.stream != 0 && is_unproven ? expected_ : seen_;
}

FrameResult StoreConnection::to_result(Answer answer) {
  if (auto* error = std::get_if<Error>(&answer)) return std::move(*error);
  if (Frame frame = make_frame(std::get<ValidatedFrame>(std::move(answer)))) return frame;
  throw gone("has crashed or was killed");
}

void StoreConnection::throw_if_failed() const {
  if (failure_) throw Error(*failure_);
}

std::optional<StoreConnection::Answer> StoreConnection::poll(uint64_t index) {
  throw_if_failed();
  if (const auto found = arrived_.find(index); found != arrived_.end()) {
    if (found->second.frame.loan == 0) return found->second.frame;
    return std::move(arrived_.extract(found).mapped().frame);
  }
  if (auto failed = failed_.extract(index)) return std::move(failed.mapped());
  const bool is_evicted = index < range_.first && !is_pinned(index);
  if (is_expected_video_ && (is_evicted || (range_.finished && index >= range_.count))) {
    return no_such_frame(index, range_, setup_.address.quoted());
  }
  ask_for(index);
  return std::nullopt;
}

void StoreConnection::ask_for(uint64_t index) {
  if (failure_) return;
  if (!is_expected_video_ || index >= range_.count) {
    if (!range_.finished) await_progress();
    return;
  }
  const bool needs_pin = index < range_.first;
  if (needs_pin && !is_pinned(index)) return;
  // Beyond the limit, a caller asks again when an answer has made room.
  if (asked_.contains(index) || asked_.size() >= limits::kFetches / 2) return;
  if (lends()) {
    return_unwanted();
    // A request counts as a loan from the start, so that the answers stay within the limit.
    if (!may_borrow()) return;
    ++borrowed_;
  } else {
    // The answer for a frame of the same block will most likely describe this one too.
    const uint64_t block = index / wire::kNeighbourBlock;
    const auto next = asked_.lower_bound(block * wire::kNeighbourBlock);
    if (next != asked_.end() && *next / wire::kNeighbourBlock == block) return;
  }
  asked_.insert(index);
  if (needs_pin) {
    asked_pinned_.insert(index);
    send(wire::encode(wire::FetchPinned{index}));
  } else {
    unsent_.push_back(index);
  }
}

void StoreConnection::send_fetches() {
  if (unsent_.size() > 1 && has_feature(wire::kFeatureFetchMany)) {
    send(wire::encode(wire::FetchMany{unsent_}));
  } else {
    for (const uint64_t index : unsent_) send(wire::encode(wire::Fetch{index}));
  }
  unsent_.clear();
}

void StoreConnection::await_progress() {
  if (history_ == 0 || std::exchange(awaiting_progress_, true)) return;
  send(wire::encode(wire::Await{range_.count}));
}

void StoreConnection::stop_wanting(uint64_t index) {
  wanted_.erase(wanted_.find(index));
}

// Gives back frames that arrived after their callers had timed out. Those callers may be polling
// for several frames in turn, so while there is room, recent frames stay, and a few stay for good.
void StoreConnection::return_unwanted() {
  const bool has_room = !failure_ && may_borrow();
  if (has_room && arrived_.size() <= limits::kSpareLoans) return;
  const Deadline stale = has_room ? Clock::now() - time_limits::kUnclaimedFrame : kForever;
  std::erase_if(arrived_, [&](const auto& entry) {
    const auto& [frame, time] = entry.second;
    if (frame.loan == 0 || time > stale || (!failure_ && wanted_.contains(entry.first))) {
      return false;
    }
    --borrowed_;
    return_loan(frame.loan);
    return true;
  });
}

void StoreConnection::on_message(const wire::Message& message) {
  if (message.type == Type::End || message.type == Type::Eos) {
    const auto end = message.type == Type::End ? wire::decode<wire::End>(message.payload)
                                               : wire::End{wire::EndReason::Stopped, 0, 0, {}};
    fail(end.reason == wire::EndReason::Stopped ? gone("has stopped")
                                                : error_for(end, setup_.address));
  } else if (message.type == Type::Welcome && history_ == 0) {
    history_ = wire::decode<wire::Welcome>(message.payload).history;
  } else if (history_ == 0 || !wire::is_native(message.type)) {
    throw_malformed("it sent a message out of turn");
  } else if (message.type == Type::Format) {
    frame_format_ = parse_caps(wire::decode<wire::Format>(message.payload).caps);
  } else if (message.type == Type::Progress) {
    on_progress(wire::decode<wire::Progress>(message.payload));
  } else if (message.type == Type::Stored) {
    on_stored(wire::decode<wire::Stored>(message.payload));
  } else if (message.type == Type::FetchFailed) {
    on_fetch_failed(wire::decode<wire::FetchFailed>(message.payload));
  } else if (message.type == Type::Span) {
    on_span(wire::decode<wire::Span>(message.payload));
  }
}

void StoreConnection::on_progress(const wire::Progress& progress) {
  range_ = {progress.first, progress.count, progress.finished};
  awaiting_progress_ = false;
  if (frame_format_ && has_feature(wire::kFeatureFetchMany)) stream_format_ = frame_format_;
  // This is also the answer to a request for a frame that is no longer kept.
  const size_t refused = std::erase_if(asked_, [&](uint64_t index) {
    return index < progress.first && !asked_pinned_.contains(index);
  });
  if (lends()) borrowed_ -= static_cast<uint32_t>(refused);

  // A bounded history that was followed as it ran is a camera's, whose end says nothing of the next
  // run, unless its producer has named the content.
  was_seen_running_ = was_seen_running_ || !range_.finished;
  const bool is_video = !lends() || !was_seen_running_ || !seen_.content_id.empty();
  seen_.length = range_.finished && is_video ? std::optional(range_.count) : std::nullopt;
  try {
    is_expected_video_ = expected_.accepts(seen_, range_, setup_.address.quoted());
    // From here on, this producer may seek and go on.
    if (range_.finished) expected_ = {};
  } catch (const Error& error) {
    is_expected_video_ = false;
    fail(error);
  }
}

void StoreConnection::on_stored(wire::Stored stored) {
  const uint64_t index = stored.record.info.index;
  const bool was_asked = asked_.erase(index) > 0;
  asked_pinned_.erase(index);
  if ((stored.loan != 0) != lends() || (lends() && !was_asked)) {
    throw_malformed("it lent a frame that was not asked for");
  }
  if (failure_) {
    if (stored.loan != 0) return_loan(stored.loan);
    return;
  }
  ValidatedFrame frame = validate(std::move(stored.record), frame_format_);
  frame.loan = stored.loan;
  arrived_.emplace(index, Arrival{std::move(frame), Clock::now()});
}

void StoreConnection::on_fetch_failed(const wire::FetchFailed& failed) {
  if (asked_.erase(failed.index) == 0) return;
  asked_pinned_.erase(failed.index);
  if (lends()) --borrowed_;
  // Failures that nobody comes for must not pile up. A later call asks again.
  if (failed_.size() >= limits::kFetches) {
    std::erase_if(failed_, [&](const auto& entry) { return !wanted_.contains(entry.first); });
  }
  failed_.emplace(failed.index,
                  Error(Errc::FrameFailed, "Frame " + std::to_string(failed.index) + " of " +
                                               setup_.address.quoted() + " cannot be read. " +
                                               printable(failed.text)));
}

Error StoreConnection::gone(const char* how) const {
  return {Errc::ProducerLost, "The producer at " + setup_.address.quoted() + " " + how +
                                  ", and its frames with it. Keep it running, with linger=true."};
}

void StoreConnection::on_hang_up() {
  fail(gone("has crashed or was killed"));
}

void StoreConnection::on_failure() {
  return_unwanted();
  arrived_.clear();
  send(wire::frame_message(Type::Leave));
}

void StoreConnection::return_loan(uint64_t loan) {
  send(wire::encode(wire::Release{loan}));
}

}  // namespace cudaipc
