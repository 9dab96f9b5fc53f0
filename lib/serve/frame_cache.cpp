#include "serve/frame_cache.hpp"

#include <algorithm>
#include <vector>

namespace cudaipc {

// Counts as a user of each of its frames until that is taken. FrameRequest says who owns it.
class FrameCache::Request final : public FrameRequest {
 public:
  Request(FrameCache& cache, std::span<const uint64_t> indices) : cache_(cache) {
    positions_.reserve(indices.size());
    const Deadline now = Clock::now();
    const Lock lock(cache_.mutex_);
    for (const uint64_t index : indices) {
      const bool exists = index < cache_.length_;
      if (exists) cache_.ask_for(index, now);
      positions_.push_back({.index = index, .is_asked = exists});
    }
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  ~Request() override {
    const Lock lock(cache_.mutex_);
    for (Position& position : positions_) withdraw(position);
  }

  std::optional<FrameResult> take(size_t at) override {
    Position& position = positions_.at(at);
    if (!position.is_asked) return no_such_frame(position.index, cache_.range(), cache_.name_);
    const Lock lock(cache_.mutex_);
    Entry& entry = cache_.entries_.at(position.index);
    std::optional<FrameResult> result;
    if (entry.frame) {
      cache_.mark_used(entry);
      result = Frame(entry.frame);
    } else if (entry.error) {
      result = *entry.error;
    }
    if (result) {
      withdraw(position);
    } else if (!std::exchange(position.is_awaited, true)) {
      ++entry.awaited;
      cache_.update(position.index);
    }
    return result;
  }

 private:
  struct Position {
    uint64_t index = 0;
    bool is_asked = false;
    bool is_awaited = false;
  };

  void withdraw(Position& position) {
    if (!std::exchange(position.is_asked, false)) return;
    Entry& entry = cache_.entries_.at(position.index);
    --entry.asked;
    if (position.is_awaited) --entry.awaited;
    cache_.update(position.index);
  }

  FrameCache& cache_;
  std::vector<Position> positions_;
};

FrameCache::FrameCache(FormatRef format, uint64_t length, std::string name, uint64_t most_ahead)
    : format_(std::move(format)),
      length_(length),
      name_(std::move(name)),
      read_ahead_(length, most_ahead) {}

std::unique_ptr<FrameRequest> FrameCache::request(std::span<const uint64_t> indices) {
  return std::make_unique<Request>(*this, indices);
}

void FrameCache::set_listener(std::function<void()> listener) {
  const Lock lock(mutex_);
  listener_ = std::move(listener);
}

void FrameCache::ask_for(uint64_t index, Deadline now) {
  Entry& entry = entries_[index];
  ++entry.asked;
  // A frame that others have waited for keeps its time, so that their wait stays bounded.
  if (entry.awaited == 0 || entry.error) entry.asked_at = now;
  entry.error.reset();
  update(index);

  const ReadAhead::Span ahead = read_ahead_.on_request(index, now);
  for (uint64_t later = ahead.first; later < ahead.end; ++later) {
    const auto found = entries_.find(later);
    if (found == entries_.end()) {
      predicted_.push_back(later);
      wake_feeder();
    } else if (found->second.frame) {
      mark_used(found->second);
    }
  }
}

void FrameCache::mark_used(Entry& entry) {
  by_last_use_.splice(by_last_use_.end(), by_last_use_, entry.place);
}

void FrameCache::update(uint64_t index) {
  const Entry& entry = entries_.at(index);
  missing_awaited_.erase(index);
  missing_asked_.erase(index);
  if (entry.asked == 0) {
    if (!entry.frame && !entry.is_decoding) entries_.erase(index);
  } else if (entry.is_missing()) {
    (entry.awaited > 0 ? missing_awaited_ : missing_asked_).insert(index);
    wake_feeder();
  }
}

std::optional<FrameCache::Missing> FrameCache::next_missing() {
  const Lock lock(mutex_);
  const auto asked_at = [this](uint64_t index) { return entries_.at(index).asked_at; };
  if (!missing_awaited_.empty()) {
    const uint64_t oldest = std::ranges::min(missing_awaited_, {}, asked_at);
    return Missing{oldest, Need::Awaited, asked_at(oldest)};
  }
  if (!missing_asked_.empty()) {
    const uint64_t lowest = *missing_asked_.begin();
    return Missing{lowest, Need::Asked, asked_at(lowest)};
  }
  while (!predicted_.empty() && entries_.contains(predicted_.front())) predicted_.pop_front();
  if (predicted_.empty()) return std::nullopt;
  return Missing{predicted_.front(), Need::Predicted, {}};
}

void FrameCache::start(uint64_t index) {
  const Lock lock(mutex_);
  entries_[index].is_decoding = true;
  update(index);
}

void FrameCache::complete(uint64_t index, const FrameResult& result) {
  const Lock lock(mutex_);
  Entry& entry = entries_[index];
  entry.is_decoding = false;
  if (const auto* frame = std::get_if<Frame>(&result)) {
    entry.place = by_last_use_.insert(by_last_use_.end(), index);
    entry.frame = frame->published();
  } else {
    entry.error = std::get<Error>(result);
  }
  if (entry.awaited > 0 && listener_) listener_();
  update(index);
}

void FrameCache::drop_predictions() {
  const Lock lock(mutex_);
  predicted_.clear();
}

bool FrameCache::evict_for(Need need) {
  const Lock lock(mutex_);
  const auto oldest = [this](size_t Entry::* users) {
    return std::ranges::find_if(by_last_use_, [&](uint64_t index) {
      const Entry& entry = entries_.at(index);
      // Dropping a frame that is on loan would free nothing, since the loan keeps its slot.
      return entry.*users == 0 && entry.frame.use_count() == 1;
    });
  };
  auto victim = oldest(&Entry::asked);
  // Otherwise the later frames of a request could keep out the one that has to be sent first.
  if (victim == by_last_use_.end() && need == Need::Awaited) victim = oldest(&Entry::awaited);
  if (victim == by_last_use_.end()) return false;
  const uint64_t index = *victim;
  by_last_use_.erase(victim);
  entries_.at(index).frame.reset();
  update(index);
  return true;
}

void FrameCache::clear() {
  const Lock lock(mutex_);
  for (const uint64_t index : std::exchange(by_last_use_, {})) {
    entries_.at(index).frame.reset();
    update(index);
  }
}

void FrameCache::wait(Deadline deadline) {
  Lock lock(mutex_);
  while (!is_woken_ && Clock::now() < deadline) wait_until(woken_, lock, deadline);
  is_woken_ = false;
}

void FrameCache::wake() {
  const Lock lock(mutex_);
  wake_feeder();
}

void FrameCache::wake_feeder() {
  if (!std::exchange(is_woken_, true)) woken_.notify_one();
}

}  // namespace cudaipc
