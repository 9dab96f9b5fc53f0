#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "batch/transform.hpp"

// The caller's handle of a batch, for one thread at a time.
struct cudaipc_batch {
  struct Release {
    void operator()(cudaipc_frame* frame) const { cudaipc_frame_release(frame, CUDAIPC_NO_STREAM); }
  };
  struct LiveRow {
    std::string address;
    std::unique_ptr<cudaipc_frame, Release> frame;
  };

  cudaipc::ProcessStamp stamp;
  std::unique_ptr<cudaipc::Batch> batch;
  std::vector<LiveRow> live_rows;
  std::vector<std::optional<cudaipc::Error>> clip_errors;  // One for each of a decoder's files.
};

// The caller's handle of a batch that is on its way, for one thread at a time.
struct cudaipc_batch_request {
  cudaipc::ProcessStamp stamp;
  // Gives null at the deadline.
  std::function<std::unique_ptr<cudaipc::Batch>(cudaipc::Deadline)> take;
};

struct cudaipc_transform {
  cudaipc::ProcessStamp stamp;
  std::shared_ptr<cudaipc::Transform> transform;
};
