#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "frame/frame_source.hpp"
#include "serve/read_ahead.hpp"

namespace cudaipc {

// The frames of a video that is decoded on demand, which all its readers share. It notes which
// frames are missing, and a feeder decodes those and makes room for them.
//
// The publisher and the feeder own it together, and any thread may call it. Its lock comes after
// the publisher's and before the SlotPool's.
class FrameCache final : public FrameSource {
 public:
  // Why a frame is needed, the most urgent reason first.
  enum class Need : uint8_t {
    Awaited,    // A reader can go no further without it.
    Asked,      // It stands behind others in a request.
    Predicted,  // A reader that goes in order will ask for it.
  };

  struct Missing {
    uint64_t index = 0;
    Need need = Need::Predicted;
    Deadline asked_at;
  };

  // `name` is for errors, in quotes. `most_ahead` is as for ReadAhead.
  FrameCache(FormatRef format, uint64_t length, std::string name, uint64_t most_ahead);

  FormatRef format() override { return format_; }
  Range range() override { return {0, length_, true}; }
  [[nodiscard]] bool keeps_every_frame() const override { return false; }
  std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices) override;
  void set_listener(std::function<void()> listener) override;

  // The most urgent frame that is not being decoded.
  std::optional<Missing> next_missing();
  // That frame is being decoded from now on, until complete().
  void start(uint64_t index);
  // An error goes only to the requests that wait for the frame now. A later one tries again.
  void complete(uint64_t index, const FrameResult& result);
  void drop_predictions();
  // Drops the least recently used frame that is not on loan, and is less urgent than `need`. False
  // if there is none.
  bool evict_for(Need need);
  void clear();

  // Returns once a frame has become missing or wake() has been called since the last return.
  void wait(Deadline deadline);
  void wake();

 private:
  class Request;
  using Lock = std::unique_lock<std::mutex>;

  struct Entry {
    FrameRef frame;
    std::list<uint64_t>::iterator place;  // In `by_last_use_`, while there is a frame.
    std::optional<Error> error;
    bool is_decoding = false;
    size_t asked = 0;  // The positions in requests that have not taken it yet.
    size_t awaited = 0;
    Deadline asked_at;

    [[nodiscard]] bool is_missing() const { return !frame && !error && !is_decoding; }
  };

  // These need the lock.
  void ask_for(uint64_t index, Deadline now);
  void mark_used(Entry& entry);
  // Files an entry that has changed, and forgets one that is of no more use.
  void update(uint64_t index);
  void wake_feeder();

  const FormatRef format_;
  const uint64_t length_;
  const std::string name_;

  std::mutex mutex_;
  std::unordered_map<uint64_t, Entry> entries_;
  std::list<uint64_t> by_last_use_;  // The oldest first.
  std::set<uint64_t> missing_awaited_;
  std::set<uint64_t> missing_asked_;
  std::deque<uint64_t> predicted_;
  ReadAhead read_ahead_;
  std::function<void()> listener_;
  std::condition_variable woken_;
  bool is_woken_ = false;
};

}  // namespace cudaipc
