#include "batch/batch_reader.hpp"

namespace cudaipc {

// Wakes the reader's thread. The reader and its sources' listeners share it. It has a mutex of its
// own, because sources raise it under their locks, which come after the reader's.
class BatchReader::Signal {
 public:
  void raise() {
    const std::lock_guard lock(mutex_);
    raised_ = true;
    changed_.notify_one();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return raised_; });
    raised_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool raised_ = false;
};

std::shared_ptr<BatchReader> BatchReader::start(std::vector<BatchInput> inputs,
                                                std::shared_ptr<Transform> transform) {
  auto reader = std::make_shared<BatchReader>(std::move(inputs), std::move(transform));
  start_helper_thread("cudaipc-batch", [reader] { reader->run(); });
  return reader;
}

BatchReader::BatchReader(std::vector<BatchInput> inputs, std::shared_ptr<Transform> transform)
    : input_count_(static_cast<uint32_t>(inputs.size())),
      signal_(std::make_shared<Signal>()),
      sources_(std::in_place, std::move(inputs), [signal = signal_] { signal->raise(); }),
      maker_(std::move(transform), warnings_) {}

void BatchReader::submit(const uint64_t* indices, size_t frames) {
  Job job;
  job.indices.assign(indices, indices + frames * input_count_);
  job.frames.resize(job.indices.size());
  const std::lock_guard lock(mutex_);
  // Waking the thread would take half as long as the GPU takes to fill a batch.
  if (waiting_.empty() && sources_->all_local() && advance(job, true)) {
    done_.push_back(std::move(job));
    finished_.notify_all();
  } else {
    waiting_.push_back(std::move(job));
    signal_->raise();
  }
}

std::unique_ptr<Batch> BatchReader::get(Deadline deadline) {
  std::unique_lock lock(mutex_);
  while (done_.empty()) {
    if (waiting_.empty()) {
      throw Error(Errc::InvalidArgument, "No batch is on its way: submit one first");
    }
    if (Clock::now() >= deadline) return nullptr;
    wait_until(finished_, lock, deadline);
  }
  Job job = std::move(done_.front());
  done_.pop_front();
  if (job.failure) std::rethrow_exception(job.failure);
  return std::move(job.batch);
}

void BatchReader::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  done_.clear();
  if (waiting_.empty()) sources_.reset();
  signal_->raise();
}

bool BatchReader::advance(Job& job, bool must_be_quick) noexcept {
  try {
    const auto check = std::bind_front(&BatchMaker::check, &maker_);
    if (!sources_->fetch(job.indices, job.frames, check)) return false;
    job.batch = must_be_quick ? maker_.make_if_quick(job.frames, input_count_)
                              : maker_.make(job.frames, input_count_);
    return job.batch != nullptr;
  } catch (...) {
    job.failure = std::current_exception();
    job.frames.clear();
    return true;
  }
}

void BatchReader::run() {
  for (;;) {
    signal_->wait();
    std::unique_lock lock(mutex_);
    for (bool finished = true; finished && !closed_ && !waiting_.empty();) {
      Job& job = waiting_.front();  // A deque's elements stay in place while it grows.
      lock.unlock();
      finished = false;
      if (!run_helper_step([&] { finished = advance(job, false); })) {
        return abandon(shared_from_this());  // The process is exiting.
      }
      lock.lock();
      if (!finished) continue;
      done_.push_back(std::move(job));
      waiting_.pop_front();
      finished_.notify_all();
    }
    if (closed_) return;
  }
}

}  // namespace cudaipc
