#pragma once

#include <memory>
#include <string>

#include "common/terminal.hpp"
#include "cudaipc/commands.hpp"
#include "cudaipc/json.hpp"
#include "video/video_options.hpp"

namespace cudaipc::command {

// Finds out what `cudaipc probe` says of a video. The command owns it, and any thread may call it.
class VideoReporter {
 public:
  // Both must outlive it.
  VideoReporter(const ProbeOptions& options, const tools::StopSignals& signals);

  // Null once a signal has come. Throws if the file cannot be opened.
  [[nodiscard]] Json report(const std::string& path) const;

 private:
  const ProbeOptions& options_;
  const tools::StopSignals& signals_;
  const VideoOptions reading_;
  const std::shared_ptr<DecoderPool> pool_;
};

}  // namespace cudaipc::command
