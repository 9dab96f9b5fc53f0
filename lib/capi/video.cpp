#include "video/video.hpp"

#include "capi/batch.hpp"
#include "capi/boundary.hpp"
#include "capi/frame.hpp"
#include "format/structure_text.hpp"
#include "video/batch_job.hpp"
#include "video/video_reader.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_video {
  cudaipc_video(const std::string& path, const VideoOptions& options) : video(path, options) {}

  ProcessStamp stamp;
  Video video;
  std::shared_ptr<FrameMaker> maker = std::make_shared<FrameMaker>();
  // The rest is made on first use.
  std::mutex mutex;
  std::optional<cudaipc_video_info> info;
  std::string colorimetry;
  std::shared_ptr<VideoSource> source;
};

struct cudaipc_video_reader {
  cudaipc_video_reader(cudaipc_video& video, VideoReader::Order order);

  ProcessStamp stamp;
  std::shared_ptr<FrameMaker> maker;
  VideoReader reader;
};

namespace {

std::shared_ptr<VideoSource> source_of(cudaipc_video& self) {
  const TrackRef track = self.video.track();
  const std::shared_ptr<DecoderPool> pool = self.video.pool();
  const std::lock_guard lock(self.mutex);
  if (!self.source) self.source = std::make_shared<VideoSource>(track, pool, self.video.options());
  return self.source;
}

cudaipc_video_info describe(cudaipc_video& self, const TrackInfo& track) {
  const FormatRef format = self.video.options().frame_format(track, track.format);
  self.colorimetry = structure_field(track.format->caps(), "colorimetry").value_or("");
  return {.length = track.length(),
          .width = format->video().width(),
          .height = format->video().height(),
          .framerate_numerator = track.rate_numerator,
          .framerate_denominator = track.rate_denominator,
          .duration = track.duration,
          .timestamps = track.timestamps.data(),
          .track = track.track,
          .rotation = track.rotation,
          .mirrored = track.is_mirrored ? 1 : 0,
          .container = track.container.c_str(),
          .codec = track.codec.c_str(),
          .colorimetry = self.colorimetry.c_str(),
          .warning = track.warning.empty() ? nullptr : track.warning.c_str(),
          .version = track.version};
}

cudaipc_status take_frame(cudaipc_video_reader& self, int64_t timeout_ms, cudaipc_frame*& result) {
  std::optional<FrameResult> next = self.reader.next(deadline_of(timeout_ms));
  if (!next) {
    return self.reader.at_end()
               ? report(CUDAIPC_END_OF_STREAM, "All of those frames have been read")
               : report(CUDAIPC_TIMED_OUT, "The frame did not come in time");
  }
  if (const auto* error = std::get_if<Error>(&*next)) throw Error(*error);
  auto frame = self.maker->received(std::get<Frame>(*next));
  // It was decoded for this caller alone.
  frame->info.writable = frame->info.copied = 1;
  result = frame.release();
  return CUDAIPC_OK;
}

}  // namespace

cudaipc_video_reader::cudaipc_video_reader(cudaipc_video& video, VideoReader::Order order)
    : maker(video.maker),
      reader(source_of(video), std::move(order), video.video.options().read_ahead) {}

cudaipc_status cudaipc_video_open(const char* path, const cudaipc_video_options* options,
                                  cudaipc_video** video) {
  return guarded([&] {
    auto& result = result_at(video);
    require(path != nullptr, "The path is NULL");
    result =
        new cudaipc_video(path, VideoOptions(with_defaults(CUDAIPC_VIDEO_OPTIONS_INIT, options)));
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_video_get_info(cudaipc_video* video, int64_t timeout_ms,
                                      const cudaipc_video_info** info) {
  return guarded([&] {
    auto& result = result_at(info);
    cudaipc_video& self = usable(video);
    const TrackRef track = self.video.track(deadline_of(timeout_ms));
    if (!track) return report(CUDAIPC_TIMED_OUT, "The file is still being indexed");
    const std::lock_guard lock(self.mutex);
    if (!self.info) self.info = describe(self, track->info());
    result = &*self.info;
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_video_get_decoder(cudaipc_video* video, const char** decoder, int* device) {
  return guarded([&] {
    const TrackRef track = usable(video).video.track();
    const std::shared_ptr<DecoderPool> pool = video->video.pool();
    if (decoder != nullptr) *decoder = pool->uses_nvdec(*track) ? "nvdec" : "cpu";
    if (device != nullptr) *device = pool->gpu() ? pool->gpu()->device() : CUDAIPC_HOST;
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_video_get(cudaipc_video* video, uint64_t index, int64_t timeout_ms,
                                 cudaipc_frame** frame) {
  return guarded([&] {
    auto& result = result_at(frame);
    cudaipc_video_reader reader(usable(video), {{}, index, 1});
    return take_frame(reader, timeout_ms, result);
  });
}

cudaipc_status cudaipc_video_read(cudaipc_video* video, const uint64_t* indices, uint64_t first,
                                  uint64_t count, cudaipc_video_reader** reader) {
  return guarded([&] {
    auto& result = result_at(reader);
    require(indices != nullptr || count <= UINT64_MAX - first, "The range of frames overflows");
    VideoReader::Order order{{}, first, count};
    if (indices != nullptr) order.indices.assign(indices, indices + count);
    result = new cudaipc_video_reader(usable(video), std::move(order));
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_video_reader_get(cudaipc_video_reader* reader, int64_t timeout_ms,
                                        cudaipc_frame** frame) {
  return guarded([&] {
    auto& result = result_at(frame);
    return take_frame(usable(reader), timeout_ms, result);
  });
}

void cudaipc_video_reader_close(cudaipc_video_reader* reader) {
  if (reader != nullptr && !reader->stamp.inherited()) delete reader;
}

cudaipc_status cudaipc_video_request_batch(cudaipc_video* video, const uint64_t* indices,
                                           size_t count, cudaipc_transform* transform,
                                           cudaipc_batch_request** request) {
  return guarded([&] {
    auto& result = result_at(request);
    cudaipc_video& self = usable(video);
    require(indices != nullptr || count == 0, "The list of indices is NULL");
    BatchJob::check_rows(1, count);
    const VideoOptions& options = self.video.options();
    std::shared_ptr<Transform> chosen =
        transform != nullptr ? usable(transform).transform : self.video.conversion();
    const TrackRef track = self.video.track();
    const auto job = std::make_shared<BatchJob>(
        std::move(chosen), self.video.pool(),
        BatchJob::Request{.frames = {indices, indices + count}, .clips = {1, ClipOptions{}}});
    job->start(0, track, options.orientation(track->info()));
    result = new cudaipc_batch_request{
        {}, [job](Deadline deadline) { return job->wait(deadline) ? job->take() : nullptr; }};
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_request_get(cudaipc_batch_request* request, int64_t timeout_ms,
                                         cudaipc_batch** batch) {
  return guarded([&] {
    auto& result = result_at(batch);
    auto made = std::make_unique<cudaipc_batch>();
    made->batch = usable(request).take(deadline_of(timeout_ms));
    if (!made->batch) return report(CUDAIPC_TIMED_OUT, "The batch did not come in time");
    result = made.release();
    return CUDAIPC_OK;
  });
}

void cudaipc_batch_request_close(cudaipc_batch_request* request) {
  if (request != nullptr && !request->stamp.inherited()) delete request;
}

void cudaipc_video_close(cudaipc_video* video) {
  if (video != nullptr && !video->stamp.inherited()) delete video;
}
