#include "video/video_reader.hpp"

#include <algorithm>

#include "cuda/driver.hpp"

namespace cudaipc {
namespace {

// Seven engines need about fourteen GOPs, which at 1080p and 30 frames each are 2.6 GB of RGB.
uint64_t default_read_ahead(const std::shared_ptr<Gpu>& gpu) {
  constexpr uint64_t kOnHost = uint64_t{512} << 20;
  constexpr uint64_t kMostOnGpu = uint64_t{4} << 30;
  constexpr uint64_t kShareOfGpu = 16;
  if (!gpu) return kOnHost;
  size_t bytes = 0;
  check_cuda(driver().cuDeviceTotalMem(&bytes, gpu->device()), "cuDeviceTotalMem");
  return std::min(kMostOnGpu, bytes / kShareOfGpu);
}

uint64_t window_for(VideoSource& source, uint64_t count, uint64_t read_ahead) {
  // Small frames gain nothing from more, and a caller that stops early would have paid for them.
  constexpr uint64_t kMostFrames = 2048;
  if (count <= 1) return 1;
  const uint64_t bytes = read_ahead != 0 ? read_ahead : default_read_ahead(source.gpu());
  return std::clamp<uint64_t>(bytes / source.format()->video().compact_layout().size, 1,
                              kMostFrames);
}

}  // namespace

VideoReader::VideoReader(std::shared_ptr<VideoSource> source, Order order, uint64_t read_ahead)
    : source_(std::move(source)),
      order_(std::move(order)),
      window_(window_for(*source_, order_.size(), read_ahead)) {
  const std::lock_guard lock(mutex_);
  ask_ahead();
}

VideoReader::~VideoReader() {
  // A program may keep many videos open, and each would keep all that it once read ahead.
  parts_.clear();
  if (window_ > 1) source_->free_idle_memory();
}

uint64_t VideoReader::next_part_size() const {
  // A GOP that is longer than this is asked for in parts, which its decoder takes one by one.
  const uint64_t most = std::min(order_.size() - asked_, std::max<uint64_t>(window_ / 2, 1));
  const VideoTrack& track = *source_->track();
  const auto gop_of = [&](uint64_t at) {
    return order_[at] < track.info().length() ? track.end_of_gop(order_[at]) : 0;
  };
  if (order_.indices.empty()) {
    return std::clamp<uint64_t>(std::max(gop_of(asked_), order_[asked_]) - order_[asked_], 1, most);
  }
  const uint64_t gop = gop_of(asked_);
  uint64_t size = 1;
  while (size < most && gop_of(asked_ + size) == gop) ++size;
  return size;
}

void VideoReader::ask_ahead() {
  while (asked_ < order_.size()) {
    if (next_size_ == 0) next_size_ = next_part_size();
    if (asked_ + next_size_ - taken_ > window_) return;
    std::vector<uint64_t> indices(next_size_);
    for (uint64_t at = 0; at < next_size_; ++at) indices[at] = order_[asked_ + at];
    parts_.push_back(
        {source_->request(indices, [signal = signal_] { signal->raise(); }), next_size_});
    asked_ += std::exchange(next_size_, 0);
  }
}

std::optional<FrameResult> VideoReader::next(Deadline deadline) {
  for (;;) {
    const uint64_t seen = signal_->count();
    {
      const std::lock_guard lock(mutex_);
      ask_ahead();
      if (parts_.empty()) return std::nullopt;
      Part& part = parts_.front();
      if (auto result = part.request->take(part.taken)) {
        ++taken_;
        if (++part.taken == part.size) parts_.pop_front();
        return result;
      }
    }
    const Deadline slice = decoding_wait_slice(deadline);
    if (!signal_->wait_beyond(seen, slice) && slice == deadline) return std::nullopt;
  }
}

bool VideoReader::at_end() const {
  const std::lock_guard lock(mutex_);
  return taken_ == order_.size();
}

}  // namespace cudaipc
