#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "memory/region.hpp"

namespace cudaipc {

// A consumer's counters. It shares them with its connections, one after another, and with their
// regions. Any thread may update them.
struct ConsumerCounters {
  std::atomic<uint64_t> received{0};
  std::atomic<uint64_t> dropped{0};
  std::atomic<uint64_t> skipped{0};
  std::atomic<uint64_t> imports{0};
  std::atomic<uint64_t> regions{0};
  std::atomic<uint64_t> bytes{0};
  std::atomic<uint64_t> held{0};
  // Where the last connection left off, so that one to the same stream can count what it missed.
  std::atomic<uint64_t> stream{0};
  std::atomic<uint64_t> next_index{0};
};

// A producer's region, mapped when the first frame in it is read. Its connection and its frames
// own it together, and any thread may call it.
class RemoteRegion {
 public:
  // `on_unmapped` runs in the background once the mapping is really gone.
  RemoteRegion(RegionHandle handle, std::shared_ptr<ConsumerCounters> counters,
               std::function<void()> on_unmapped)
      : handle_(std::move(handle)),
        counters_(std::move(counters)),
        on_unmapped_(std::move(on_unmapped)) {}
  RemoteRegion(const RemoteRegion&) = delete;
  RemoteRegion& operator=(const RemoteRegion&) = delete;
  ~RemoteRegion();

  [[nodiscard]] uint64_t size() const { return handle_.size; }
  Region& map(const std::shared_ptr<Gpu>& gpu);

 private:
  RegionHandle handle_;
  std::shared_ptr<ConsumerCounters> counters_;
  std::function<void()> on_unmapped_;
  std::mutex mutex_;
  std::shared_ptr<Region> mapped_;
};

}  // namespace cudaipc
