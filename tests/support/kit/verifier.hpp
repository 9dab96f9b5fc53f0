// Reads frames back, holds some of them, and keeps the score.
#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "gpu.hpp"
#include "stamp.hpp"

namespace cudaipc::kit {

struct Reading {
  Pattern pattern = Pattern::kFull;
  bool digest = false;     // the frames carry no stamp
  bool cpu_map = false;    // read CUDA memory through its host copy
  bool video_meta = true;  // false: expect system memory in the default layout
};

struct Verdict {
  uint32_t number = 0;
  std::string problem;
  std::string digest;
};

// Every method may be called from any thread.
class Verifier {
 public:
  Verifier() = default;
  Verifier(const Verifier&) = delete;
  Verifier& operator=(const Verifier&) = delete;
  ~Verifier();

  Verdict check(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading);
  // Queues a slow read on a stream of its own and keeps no reference to the buffer, as cudaconvert
  // does. The frame is scored by a later call, or by finish().
  void check_later(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading,
                   std::chrono::nanoseconds delay);
  void finish();

  // Keeps the frame, and lets the oldest ones go until at most `limit` are left.
  void hold(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading, uint32_t number,
            size_t limit);
  void recheck_held();
  void release_held();

  int64_t frames() const;
  GstStructure* report() const;

 private:
  struct Labels {
    guint64 offset;
    bool discont;
  };
  struct Held {
    std::shared_ptr<GstBuffer> buffer;
    GstVideoInfo info;
    Reading reading;
    uint32_t number;
  };
  struct Pending {
    Lane* lane;
    Planes planes;
    Reading reading;
    Labels labels;
  };

  Verdict read(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading);
  Pending queue_read(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading,
                     size_t lane, std::chrono::nanoseconds delay);
  void score(const Verdict& verdict, const Labels& labels);
  void score_pending(size_t keep);
  void recheck(const Held& held);
  void note(const std::string& problem);
  void release_gpu();

  mutable std::mutex mutex_;
  GstCudaStream* stream_ = nullptr;
  std::array<std::unique_ptr<Lane>, kOverlappingLanes + 1> lanes_;  // the last is for prompt reads
  size_t next_lane_ = 0;
  std::deque<Pending> pending_;
  std::deque<Held> held_;

  int64_t frames_ = 0;
  int64_t wrong_ = 0;
  int64_t misplaced_ = 0;
  int64_t missing_ = 0;
  int64_t backwards_ = 0;
  int64_t unmarked_gaps_ = 0;
  int64_t rechecked_ = 0;
  int64_t changed_ = 0;
  int64_t first_ = -1;
  int64_t last_ = -1;
  std::string first_problem_;
};

}  // namespace cudaipc::kit
