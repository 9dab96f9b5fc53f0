#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>

#include "base/export.hpp"
#include "batch/batch_maker.hpp"
#include "batch/batch_sources.hpp"

namespace cudaipc {

// Gathers batches by index from several FrameSources, in the order in which they were submitted.
// A C handle and its own thread share it, and any thread may call it.
//
// Its thread does whatever may take long, and has the sources and the maker to itself while any job
// is waiting. Otherwise they belong to whoever holds the mutex.
class CUDAIPC_EXPORT BatchReader : public std::enable_shared_from_this<BatchReader> {
 public:
  // Without a transform, the frames are copied as they are.
  static std::shared_ptr<BatchReader> start(std::vector<BatchInput> inputs,
                                            std::shared_ptr<Transform> transform);
  BatchReader(std::vector<BatchInput> inputs, std::shared_ptr<Transform> transform);

  // Never blocks. `indices` has `frames` for the first input, then as many for the second, and so
  // on.
  void submit(const uint64_t* indices, size_t frames);
  // The oldest batch, or null at `deadline`. Throws that batch's error, if it has one.
  std::unique_ptr<Batch> get(Deadline deadline);
  // An idle reader leaves its sources now, and a busy one as soon as its thread notices.
  void close();

  Warnings& warnings() { return warnings_; }

 private:
  class Signal;

  struct Job {
    std::vector<uint64_t> indices;
    std::vector<Frame> frames;  // One for each index; empty until it has come.
    std::unique_ptr<Batch> batch;
    std::exception_ptr failure;
  };

  // True once the job has its batch or its failure.
  bool advance(Job& job, bool must_be_quick) noexcept;
  void run();

  Warnings warnings_;
  const uint32_t input_count_;
  const std::shared_ptr<Signal> signal_;
  std::optional<BatchSources> sources_;
  BatchMaker maker_;

  std::mutex mutex_;
  std::condition_variable finished_;
  std::deque<Job> waiting_;
  std::deque<Job> done_;
  bool closed_ = false;
};

}  // namespace cudaipc
