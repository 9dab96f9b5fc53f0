#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/export.hpp"
#include "batch/batch.hpp"
#include "session/consumer/store.hpp"

namespace cudaipc {

// A store, with the recycled memory of its batches. A C handle and its StoreBatches own it
// together, and any thread may call it.
class CUDAIPC_EXPORT BatchingStore {
 public:
  explicit BatchingStore(StoreOptions options) : store_(std::move(options)) {}
  BatchingStore(const BatchingStore&) = delete;
  BatchingStore& operator=(const BatchingStore&) = delete;
  ~BatchingStore();

  Store& store() { return store_; }
  // All frames of one store lie on one device.
  std::shared_ptr<BatchMemory> memory_on(const std::shared_ptr<Gpu>& gpu);

 private:
  std::mutex mutex_;
  std::shared_ptr<BatchMemory> memory_;
  Store store_;
};

// Copies a store's frames into one array, each as it comes. So it holds only a few at a time, and
// may take more than the producer could lend at once. They are pinned meanwhile. A C handle owns
// it, and one thread at a time calls it.
class CUDAIPC_EXPORT StoreBatch {
 public:
  StoreBatch(std::shared_ptr<BatchingStore> source, std::vector<uint64_t> indices);

  // Null at `deadline`, and a later call goes on from there. The batch is complete.
  std::unique_ptr<Batch> get(Deadline deadline);

 private:
  // False at `deadline`.
  bool pin(Deadline deadline);
  void allocate(const Frame& first);
  void add(Frame frame);

  const std::shared_ptr<BatchingStore> source_;
  const std::vector<uint64_t> indices_;
  size_t next_ = 0;
  std::optional<StorePin> pin_;
  std::unique_ptr<FrameRequest> prefetch_;
  FormatRef format_;
  std::shared_ptr<Gpu> gpu_;
  std::unique_ptr<Batch> batch_;
};

}  // namespace cudaipc
