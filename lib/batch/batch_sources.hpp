#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "frame/frame_source.hpp"

namespace cudaipc {

// One of the streams that a batch is gathered from.
struct BatchInput {
  std::string name;  // For errors, such as its address.
  // It is called at the start, and again for the next batch after the source has failed.
  std::function<std::shared_ptr<FrameSource>()> open;
};

// Gets the frames of one batch after another from a BatchReader's sources. That reader owns it, and
// one thread at a time uses it. It never waits.
class BatchSources {
 public:
  // `listener` is given to each source.
  BatchSources(std::vector<BatchInput> inputs, std::function<void()> listener);

  // Whether frames that exist can be had without a word to any producer.
  [[nodiscard]] bool all_local() const;

  // Throws if a frame cannot be in the batch.
  using Check = std::function<void(const Frame& frame, const Frame& first)>;

  // Adds those that have come to `frames`, which has a place for each index, and returns true once
  // all are there and pass `check`. Call it again with the same arguments until it does so or
  // throws.
  bool fetch(std::span<const uint64_t> indices, std::vector<Frame>& frames, const Check& check);

 private:
  struct Stream {
    BatchInput input;
    std::shared_ptr<FrameSource> source;  // Null after a failure.
    std::unique_ptr<FrameRequest> request;
    bool is_local = false;

    void open(const std::function<void()>& listener);
    void close();
  };

  bool fetch_from(Stream& stream, std::span<const uint64_t> indices, std::span<Frame> frames);
  std::string close_failed_sources();
  [[nodiscard]] std::string name_of(const Stream& stream) const;

  std::function<void()> listener_;
  std::vector<Stream> streams_;
};

}  // namespace cudaipc
