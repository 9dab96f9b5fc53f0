#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "base/time.hpp"
#include "schedule/decoder.hpp"

namespace cudaipc::decode {

// Runs that wait for one kind of decoder, with the idle decoders and the threads that drive them.
// Threads and decoders are made as they are needed, and go after time_limits::kWarmDecoders. Its
// pool and its threads own it together, and any thread may call it.
class RunQueue : public std::enable_shared_from_this<RunQueue> {
 public:
  struct Options {
    const char* thread_name = "";
    unsigned threads = 1;
    size_t decoders = 1;  // More than `threads`, so that some can stay in the middle of a GOP.
    uint64_t budget = 0;  // Bytes. One decoder may always exist.
    std::function<uint64_t(const Run&)> bytes_for;  // What a new decoder would hold.
    std::function<std::unique_ptr<Decoder>()> make_decoder;
    // Takes a run that its decoder left unfinished, with the error that it threw, if any.
    std::function<void(Run, const Error*)> pass_on;
  };

  explicit RunQueue(Options options) : options_(std::move(options)) {}

  // `owner` is kept for as long as a thread that this call starts stays warm.
  void add(std::list<Run> runs, const std::shared_ptr<void>& owner);
  // Ends the threads once their runs are over, and frees the decoders.
  void close();

 private:
  struct Idle {
    std::unique_ptr<Decoder> decoder;
    Clock::time_point since;
    bool is_reserved = false;  // Its last run is likely to be continued.
  };
  struct Active {
    const Track* track;
    uint32_t start;
    uint32_t last_packet;
    uint64_t bytes;
  };
  struct Job {
    Run run;
    std::unique_ptr<Decoder> decoder;  // Null if one must be made.
    std::list<Active>::iterator active;
    unsigned runs_at_once;
  };

  void work();
  void perform(Job& job);
  std::optional<Job> take_job(std::list<Idle>& unwanted);
  [[nodiscard]] bool follows_active(const Run& run) const;
  std::list<Idle>::iterator best_idle(const Run& run, bool may_take_reserved);
  [[nodiscard]] bool has_room(uint64_t bytes) const;

  const Options options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Run> waiting_;
  std::list<Active> active_;
  std::list<Idle> idle_;  // The longest unused first.
  unsigned threads_ = 0;
  bool is_closed_ = false;
};

}  // namespace cudaipc::decode
