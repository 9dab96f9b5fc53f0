#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>

#include "frame/frame_source.hpp"
#include "session/consumer/producer_connection.hpp"
#include "session/consumer/store_identity.hpp"

namespace cudaipc {

// A connection that asks for frames by index. Store's header says what the methods do. The Store,
// its requests and its frames share it, and any thread may call it.
class StoreConnection final : public ProducerConnection {
 public:
  StoreConnection(Channel channel, Setup setup, StoreIdentity expected = {});

  std::optional<uint64_t> length(Deadline deadline);
  Frame get(uint64_t index, Deadline deadline);
  std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices);
  std::optional<IndexSpan> locate(uint64_t clock_time, Deadline deadline);
  // The answer's id is for unpin().
  std::optional<wire::Span> pin(IndexSpan wanted, Deadline deadline);
  void unpin(uint64_t id);
  FormatRef format();
  FrameSource::Range range();
  [[nodiscard]] bool keeps_every_frame() const;
  [[nodiscard]] StoreIdentity identity() const;

 private:
  class Request;

  struct Arrival {
    ValidatedFrame frame;
    Deadline time;
  };

  // A Locate or a Pin. It outlasts a caller that has timed out, which may come back for its answer.
  struct Query {
    wire::Type type{};
    IndexSpan arguments;  // For a Locate, the time twice.
    std::optional<IndexSpan> answer;
    bool is_awaited = false;
    EventLoop::Watch expiry;
  };

  using Answer = std::variant<ValidatedFrame, Error>;

  // Runs without the lock.
  FrameResult to_result(Answer answer);

  // The rest need it.
  void throw_if_failed() const;
  // The answer for an index, if there is one. Otherwise it asks, which send_fetches() completes.
  std::optional<Answer> poll(uint64_t index);
  void ask_for(uint64_t index);
  void send_fetches();
  void await_progress();
  void stop_wanting(uint64_t index);
  void return_unwanted();
  [[nodiscard]] bool lends() const { return history_ > 0; }

  // store_queries.cpp has these, and the public methods that call them.
  std::optional<wire::Span> ask(wire::Type type, IndexSpan arguments, Deadline deadline,
                                Lock& lock);
  uint64_t find_or_send_query(wire::Type type, IndexSpan arguments);
  void expire_later(uint64_t id);
  void on_span(const wire::Span& answer);
  [[nodiscard]] bool is_pinned(uint64_t index) const;

  void on_message(const wire::Message& message) override;
  void on_progress(const wire::Progress& progress);
  void on_stored(wire::Stored stored);
  void on_fetch_failed(const wire::FetchFailed& failed);
  void on_hang_up() override;
  void on_failure() override;
  void return_loan(uint64_t loan) override;
  [[nodiscard]] Error gone(const char* how) const;

  std::condition_variable changed_;
  int64_t history_ = 0;  // 0 until the producer has welcomed us.
  FrameSource::Range range_;
  bool awaiting_progress_ = false;
  FormatRef stream_format_;  // As of the last Progress.
  FormatRef frame_format_;   // For the frames that follow.

  StoreIdentity expected_;
  StoreIdentity seen_;
  bool is_expected_video_ = false;  // Until then, the range is kept from callers.
  bool was_seen_running_ = false;

  std::multiset<uint64_t> wanted_;  // An entry for each caller that waits for the index.
  std::set<uint64_t> asked_;        // Not answered yet.
  std::vector<uint64_t> unsent_;
  // A frame that is never rewritten stays here, and one on loan stays until a caller takes it.
  std::unordered_map<uint64_t, Arrival> arrived_;
  std::map<uint64_t, Error> failed_;  // Each stays until a caller takes it.

  uint64_t last_query_ = 0;
  std::map<uint64_t, Query> queries_;
  std::map<uint64_t, IndexSpan> pins_;  // By the id of each one's query.
  std::set<uint64_t> asked_pinned_;     // Those of asked_ that no Progress answers.
};

}  // namespace cudaipc
