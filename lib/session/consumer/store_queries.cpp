// The part of StoreConnection that asks where a history stands, and pins its frames.
#include <algorithm>
#include <ranges>

#include "base/limits.hpp"
#include "base/time_limits.hpp"
#include "session/consumer/store_connection.hpp"

namespace cudaipc {

using wire::Type;

std::optional<IndexSpan> StoreConnection::locate(uint64_t clock_time, Deadline deadline) {
  // The two processes may live in different time namespaces.
  const int64_t shift = setup_.greeting.offer->clock_offset - setup_.clock_offset;
  if (clock_time != 0) {
    const auto ours = static_cast<int64_t>(std::min<uint64_t>(clock_time, INT64_MAX));
    int64_t theirs = 0;
    if (__builtin_add_overflow(ours, shift, &theirs)) theirs = INT64_MAX;
    clock_time = std::max<int64_t>(theirs, 1);
  }
  Lock lock(mutex_);
  const auto answer = ask(Type::Locate, {clock_time, clock_time}, deadline, lock);
  return answer ? std::optional(answer->span) : std::nullopt;
}

std::optional<wire::Span> StoreConnection::pin(IndexSpan wanted, Deadline deadline) {
  Lock lock(mutex_);
  throw_if_failed();
  if (history_ < 0 && range_.finished && is_expected_video_) {
    return wire::Span{0,
                      {wanted.first, std::max(wanted.first, std::min(wanted.stop, range_.count))}};
  }
  const auto answer = ask(Type::Pin, wanted, deadline, lock);
  if (answer) pins_[answer->id] = answer->span;
  return answer;
}

void StoreConnection::unpin(uint64_t id) {
  const Lock lock(mutex_);
  if (pins_.erase(id) != 0 && !failure_) send(wire::encode(wire::Unpin{id}));
  // A caller may be waiting for room to ask for a frame that is now gone.
  setup_.on_change();
}

bool StoreConnection::is_pinned(uint64_t index) const {
  return std::ranges::any_of(std::views::values(pins_),
                             [&](const IndexSpan& span) { return span.contains(index); });
}

std::optional<wire::Span> StoreConnection::ask(Type type, IndexSpan arguments, Deadline deadline,
                                               Lock& lock) {
  // Until the producer has proved to have the expected video, its indices mean nothing.
  for (throw_if_failed(); !is_expected_video_; throw_if_failed()) {
    await_progress();
    if (Clock::now() >= deadline) return std::nullopt;
    wait_until(changed_, lock, deadline);
  }
  if (!has_feature(wire::kFeaturePins)) {
    throw Error(Errc::Refused, "The producer at " + setup_.address.quoted() +
                                   " is of version 1.0.0, which cannot tell where its history "
                                   "stands or pin it. Update it.");
  }
  const uint64_t id = find_or_send_query(type, arguments);
  Query& query = queries_.at(id);
  query.is_awaited = true;
  query.expiry.cancel();
  while (!query.answer && !failure_ && Clock::now() < deadline) {
    wait_until(changed_, lock, deadline);
  }
  throw_if_failed();
  if (query.answer) return wire::Span{id, *queries_.extract(id).mapped().answer};
  expire_later(id);
  return std::nullopt;
}

uint64_t StoreConnection::find_or_send_query(Type type, IndexSpan arguments) {
  size_t pins = pins_.size();
  for (const auto& [id, query] : queries_) {
    if (!query.is_awaited && query.type == type && query.arguments == arguments) return id;
    if (query.type == Type::Pin) ++pins;
  }
  if (type == Type::Pin && pins == limits::kPins) {
    throw Error(Errc::InvalidArgument, "A store may have " + std::to_string(limits::kPins) +
                                           " pins at a time. Close those that have been read.");
  }
  const uint64_t id = ++last_query_;
  queries_[id].type = type;
  queries_[id].arguments = arguments;
  send(type == Type::Pin ? wire::encode(wire::Pin{id, arguments})
                         : wire::encode(wire::Locate{id, arguments.first}));
  return id;
}

void StoreConnection::expire_later(uint64_t id) {
  Query& query = queries_.at(id);
  query.is_awaited = false;
  query.expiry = loop_->call_at(Clock::now() + time_limits::kUnclaimedFrame,
                                [this, id, weak = weak_from_this()] {
                                  const auto self = weak.lock();
                                  if (!self) return;
                                  const Lock lock(mutex_);
                                  const auto found = queries_.find(id);
                                  if (found == queries_.end() || found->second.is_awaited) return;
                                  if (found->second.type == Type::Pin && !failure_)
                                    send(wire::encode(wire::Unpin{id}));
                                  queries_.erase(found);
                                });
}

void StoreConnection::on_span(const wire::Span& answer) {
  const auto found = queries_.find(answer.id);
  if (found != queries_.end()) found->second.answer = answer.span;
}

}  // namespace cudaipc
