#include "session/consumer/store_connection.hpp"

#include <set>
#include <unordered_map>

#include "base/limits.hpp"
#include "session/consumer/end_error.hpp"

namespace cudaipc {
namespace {

using wire::Type;

// How long a caller that timed out has to come back for its frame.
constexpr std::chrono::seconds kTimeToClaim{1};

class NativeStore final : public StoreConnection {
 public:
  NativeStore(Channel channel, Setup setup)
      : StoreConnection(std::move(channel), std::move(setup)) {
    setup_.on_news = [this] { changed_.notify_all(); };
    send(wire::encode(make_hello(Delivery::Store, setup_.max_held)));
  }

  std::optional<uint64_t> length(Deadline deadline) override {
    Lock lock(mutex_);
    for (throw_if_failed(); !progress_.finished; throw_if_failed()) {
      await_progress();
      if (Clock::now() >= deadline) return std::nullopt;
      wait_until(changed_, lock, deadline);
    }
    return progress_.count;
  }

  Frame get(uint64_t index, Deadline deadline) override {
    poll_releases();
    Lock lock(mutex_);
    auto claim = try_claim(index);
    if (!claim) claim = wait_for_claim(lock, index, deadline);
    lock.unlock();
    if (!claim) return {};
    if (Frame frame = make_frame(std::move(*claim))) return frame;
    throw gone("has crashed or was killed");
  }

  [[nodiscard]] bool keeps_every_frame() const override {
    const Lock lock(mutex_);
    return history_ < 0;
  }

 private:
  struct Arrival {
    ValidatedFrame claim;
    Deadline time;
  };

  void throw_if_failed() const {
    if (failure_) throw Error(*failure_);
  }

  std::optional<ValidatedFrame> try_claim(uint64_t index) {
    throw_if_failed();
    const auto found = arrived_.find(index);
    if (found == arrived_.end()) return std::nullopt;
    if (found->second.claim.loan == 0) return found->second.claim;
    return std::move(arrived_.extract(found).mapped().claim);
  }

  std::optional<ValidatedFrame> wait_for_claim(Lock& lock, uint64_t index, Deadline deadline) {
    const std::shared_ptr<void> wanted(
        nullptr, [this, entry = wanted_.insert(index)](void*) { wanted_.erase(entry); });
    for (;;) {
      ask_for(index);
      if (Clock::now() >= deadline) return std::nullopt;
      wait_until(changed_, lock, deadline);
      if (auto claim = try_claim(index)) return claim;
    }
  }

  void ask_for(uint64_t index) {
    const std::string frame = "Frame " + std::to_string(index) + " of " + setup_.address.quoted();
    if (index < progress_.first) {
      throw Error(Errc::NoSuchFrame, frame + " has been evicted; the oldest now is " +
                                         std::to_string(progress_.first) +
                                         ". Raise the sink's history.");
    }
    if (index >= progress_.count) {
      if (!progress_.finished) return await_progress();
      throw Error(Errc::NoSuchFrame, frame + " does not exist: the stream has " +
                                         std::to_string(progress_.count) + " frames.");
    }
    if (asked_.contains(index)) return;
    if (history_ > 0) return_unwanted();
    // A request counts as a loan from the start, so that the answers stay within the limit.
    if (history_ > 0 && !may_borrow()) return;
    asked_.insert(index);
    if (history_ > 0) ++borrowed_;
    send(wire::encode(wire::Fetch{index}));
  }

  // Gives back the frames that arrived after their callers had given up. While there is room, new
  // ones stay, and a few for good: their callers may be polling for several frames in turn.
  void return_unwanted() {
    const bool has_room = !failure_ && may_borrow();
    if (has_room && arrived_.size() <= limits::kSpareLoans) return;
    const Deadline stale = has_room ? Clock::now() - kTimeToClaim : kForever;
    std::erase_if(arrived_, [&](const auto& entry) {
      const auto& [claim, time] = entry.second;
      if (claim.loan == 0 || time > stale || (!failure_ && wanted_.contains(entry.first))) {
        return false;
      }
      --borrowed_;
      return_loan(claim.loan);
      return true;
    });
  }

  void await_progress() {
    if (history_ == 0 || std::exchange(awaiting_, true)) return;
    send(wire::encode(wire::Await{progress_.count}));
  }

  void on_message(const wire::Message& message) override {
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
      format_ = parse_caps(wire::decode<wire::Format>(message.payload).caps);
    } else if (message.type == Type::Progress) {
      on_progress(wire::decode<wire::Progress>(message.payload));
    } else if (message.type == Type::Stored) {
      on_stored(wire::decode<wire::Stored>(message.payload));
    }
  }

  void on_progress(const wire::Progress& progress) {
    progress_ = progress;
    awaiting_ = false;
    // This is also the answer to a request for a frame that is no longer kept.
    const size_t refused =
        std::erase_if(asked_, [&](uint64_t index) { return index < progress.first; });
    if (history_ > 0) borrowed_ -= static_cast<uint32_t>(refused);
  }

  void on_stored(wire::Stored stored) {
    const uint64_t index = stored.record.info.index;
    const bool was_asked = asked_.erase(index) > 0;
    if ((stored.loan != 0) != (history_ > 0) || (history_ > 0 && !was_asked)) {
      throw_malformed("it lent a frame that was not asked for");
    }
    if (failure_) {
      if (stored.loan != 0) return_loan(stored.loan);
      return;
    }
    ValidatedFrame claim = claim_for(std::move(stored.record), format_);
    claim.loan = stored.loan;
    arrived_.emplace(index, Arrival{std::move(claim), Clock::now()});
  }

  [[nodiscard]] Error gone(const char* how) const {
    return {Errc::ProducerLost, "The producer at " + setup_.address.quoted() + " " + how +
                                    ", and its frames with it. Keep it running, with linger=true."};
  }

  void on_hang_up() override { fail(gone("has crashed or was killed")); }

  void on_failure() override {
    return_unwanted();
    arrived_.clear();
    send(wire::frame_message(Type::Leave));
  }

  void return_loan(uint64_t loan) override { send(wire::encode(wire::Release{loan})); }

  std::condition_variable changed_;
  int64_t history_ = 0;  // 0 until we are welcomed.
  wire::Progress progress_;
  bool awaiting_ = false;
  FormatRef format_;
  std::multiset<uint64_t> wanted_;
  std::set<uint64_t> asked_;
  // A frame that is never rewritten stays here; one on loan stays until it is claimed.
  std::unordered_map<uint64_t, Arrival> arrived_;
};

}  // namespace

std::shared_ptr<StoreConnection> StoreConnection::make(Channel channel, Setup setup) {
  return std::make_shared<NativeStore>(std::move(channel), std::move(setup));
}

}  // namespace cudaipc
