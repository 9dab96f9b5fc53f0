#include "video/video_source.hpp"

#include <mutex>
#include <vector>

#include "memory/private_memory.hpp"
#include "preprocess/plan.hpp"

namespace cudaipc {

// What a source's requests need, for as long as a decoder may still write for one of them.
struct VideoSource::Shared {
  Shared(TrackRef source_track, std::shared_ptr<DecoderPool> decoders, VideoOptions given,
         Allocate allocator)
      : track(std::move(source_track)),
        pool(std::move(decoders)),
        options(std::move(given)),
        allocate(std::move(allocator)) {}

  FormatRef frame_format(const FormatRef& decoded) {
    const std::lock_guard lock(mutex);
    if (decoded != last_decoded) last_format = options.frame_format(track->info(), decoded);
    last_decoded = decoded;
    return last_format;
  }

  // The work is only queued on a GPU, so `frame` has its slot even if this throws.
  void write(PublishedFrame& frame, const FormatRef& decoded, const Picture& picture,
             CUstream stream) {
    const std::shared_ptr<Gpu>& gpu = pool->gpu();
    frame.format = frame_format(decoded);
    const VideoFormat& format = frame.format->video();
    frame.layout = allocate ? frame.format->layout(gpu != nullptr) : format.compact_layout();
    if (!allocate) memory.tick();
    frame.slot = allocate ? allocate(frame.layout.size) : memory.acquire(gpu, frame.layout.size);
    const Picture target{frame.slot->data(), gpu != nullptr, frame.layout};
    if (!options.conversion || frame.format == decoded) {
      return queue_copy(format, picture, target, gpu.get(), stream);
    }
    const TransformInput input{&decoded->video(), picture, options.orientation(track->info())};
    TransformPlan plan(*options.conversion, input, target);
    plan.run(nullptr, gpu.get(), stream);
  }

  void notify() {
    const std::lock_guard lock(listener_mutex);
    if (listener) listener();
  }

  const TrackRef track;
  const std::shared_ptr<DecoderPool> pool;
  const VideoOptions options;
  const Allocate allocate;
  PrivateMemory memory;
  std::mutex mutex;
  FormatRef last_decoded;
  FormatRef last_format;
  std::mutex listener_mutex;
  std::function<void()> listener;
};

// The frames of one request, as the decoders make them.
class VideoSource::Results final : public PictureSink {
 public:
  Results(std::shared_ptr<Shared> source, std::span<const uint64_t> indices,
          std::function<void()> listener)
      : source_(std::move(source)), listener_(std::move(listener)), entries_(indices.size()) {
    for (size_t at = 0; at < indices.size(); ++at) entries_[at].index = indices[at];
  }

  void write(size_t tag, const FormatRef& format, const Picture& picture,
             CUstream stream) override {
    Entry& entry = entries_[tag];
    const TrackInfo& track = source_->track->info();
    entry.frame = std::make_shared<PublishedFrame>();
    FrameInfo& info = entry.frame->info;
    info.index = info.offset = entry.index;
    info.offset_end = entry.index + 1;
    info.pts = track.timestamps[entry.index];
    info.duration =
        (info.offset_end < track.length() ? track.timestamps[info.offset_end] : track.duration) -
        info.pts;
    source_->write(*entry.frame, format, picture, stream);
  }

  void finish(size_t tag, const Error* error) noexcept override {
    store(tag, error);
    listener_ ? listener_() : source_->notify();
  }

  void store(size_t position, const Error* error) {
    Entry& entry = entries_[position];
    if (error != nullptr) {
      entry.frame.reset();
      entry.error = *error;
    }
    entry.is_done.store(true, std::memory_order_release);
  }

  std::optional<FrameResult> take(size_t position) {
    Entry& entry = entries_.at(position);
    if (!entry.is_done.load(std::memory_order_acquire)) return std::nullopt;
    if (entry.error) return *entry.error;
    if (!entry.frame) return std::nullopt;
    return Frame(std::move(entry.frame));
  }

 private:
  // A decoder's thread has it until it is done, and the request's owner from then on.
  struct Entry {
    uint64_t index = 0;
    std::shared_ptr<PublishedFrame> frame;
    std::optional<Error> error;
    std::atomic<bool> is_done{false};
  };

  const std::shared_ptr<Shared> source_;
  const std::function<void()> listener_;
  std::vector<Entry> entries_;
};

class VideoSource::Request final : public FrameRequest {
 public:
  explicit Request(std::shared_ptr<Results> results) : results_(std::move(results)) {}

  std::optional<FrameResult> take(size_t position) override { return results_->take(position); }

 private:
  std::shared_ptr<Results> results_;
};

VideoSource::VideoSource(TrackRef track, std::shared_ptr<DecoderPool> pool,
                         const VideoOptions& options, Allocate allocate)
    : shared_(std::make_shared<Shared>(std::move(track), std::move(pool), options,
                                       std::move(allocate))) {}

VideoSource::~VideoSource() {
  set_listener(nullptr);
}

const TrackRef& VideoSource::track() const {
  return shared_->track;
}

const std::shared_ptr<Gpu>& VideoSource::gpu() const {
  return shared_->pool->gpu();
}

void VideoSource::free_idle_memory() {
  shared_->memory.let_go();
}

FormatRef VideoSource::format() {
  return shared_->frame_format(shared_->pool->format_of(*shared_->track));
}

FrameSource::Range VideoSource::range() {
  return {0, shared_->track->info().length(), true};
}

std::unique_ptr<FrameRequest> VideoSource::request(std::span<const uint64_t> indices) {
  return request(indices, nullptr);
}

std::unique_ptr<FrameRequest> VideoSource::request(std::span<const uint64_t> indices,
                                                   std::function<void()> listener) {
  auto results = std::make_shared<Results>(shared_, indices, std::move(listener));
  const TrackInfo& info = shared_->track->info();
  std::vector<WantedFrame> wanted;
  for (size_t position = 0; position < indices.size(); ++position) {
    if (indices[position] < info.length()) {
      wanted.push_back({indices[position], position});
    } else {
      const Error error = no_such_frame(indices[position], range(), info.name);
      results->store(position, &error);
    }
  }
  shared_->pool->decode(shared_->track, wanted, results);
  return std::make_unique<Request>(std::move(results));
}

void VideoSource::set_listener(std::function<void()> listener) {
  const std::lock_guard lock(shared_->listener_mutex);
  shared_->listener = std::move(listener);
}

}  // namespace cudaipc
