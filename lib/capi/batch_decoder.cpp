#include "video/batch_decoder.hpp"

#include "capi/batch.hpp"
#include "capi/boundary.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_batch_decoder {
  ProcessStamp stamp;
  BatchDecoder decoder;
};

cudaipc_status cudaipc_batch_decoder_open(const cudaipc_video_options* options,
                                          cudaipc_transform* transform,
                                          cudaipc_batch_decoder** decoder) {
  return guarded([&] {
    auto& result = result_at(decoder);
    result =
        new cudaipc_batch_decoder{{},
                                  {VideoOptions(with_defaults(CUDAIPC_VIDEO_OPTIONS_INIT, options)),
                                   transform != nullptr ? usable(transform).transform : nullptr}};
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_decoder_submit(cudaipc_batch_decoder* decoder,
                                            const char* const* paths, size_t path_count,
                                            const uint64_t* indices, size_t frames) {
  return guarded([&] {
    require(paths != nullptr && indices != nullptr && path_count > 0 && frames > 0,
            "A batch takes at least one frame of at least one file");
    BatchJob::check_rows(path_count, frames);
    require(std::find(paths, paths + path_count, nullptr) == paths + path_count, "A path is NULL");
    usable(decoder).decoder.submit(
        std::vector<std::string>(paths, paths + path_count),
        {.frames = {indices, indices + path_count * frames}, .clips = {path_count, ClipOptions{}}});
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_decoder_submit_clips(cudaipc_batch_decoder* decoder,
                                                  const cudaipc_clip* clips, size_t clip_count,
                                                  size_t frames) {
  return guarded([&] {
    require(clips != nullptr && clip_count > 0 && frames > 0,
            "A batch takes at least one frame of at least one clip");
    BatchJob::check_rows(clip_count, frames);
    std::vector<std::string> paths;
    BatchJob::Request request;
    request.survives_bad_files = true;
    for (const cudaipc_clip& clip : std::span(clips, clip_count)) {
      require(clip.path != nullptr && clip.frames != nullptr, "A clip's path or frames are NULL");
      paths.emplace_back(clip.path);
      request.frames.insert(request.frames.end(), clip.frames, clip.frames + frames);
      request.clips.push_back(
          {clip.has_times != 0,
           clip.has_crop != 0 ? std::optional(std::to_array(clip.crop)) : std::nullopt,
           clip.flip != 0});
    }
    usable(decoder).decoder.submit(paths, std::move(request));
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_get_clip_status(const cudaipc_batch* batch, size_t clip) {
  return guarded([&] {
    const auto& errors = usable(batch).clip_errors;
    require(clip < errors.size(), "The batch has no clip at that position");
    if (const std::optional<Error>& error = errors[clip]) throw Error(*error);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_decoder_get(cudaipc_batch_decoder* decoder, int64_t timeout_ms,
                                         cudaipc_batch** batch) {
  return guarded([&] {
    auto& result = result_at(batch);
    auto made = std::make_unique<cudaipc_batch>();
    const auto job = usable(decoder).decoder.get(deadline_of(timeout_ms));
    if (!job) return report(CUDAIPC_TIMED_OUT, "The batch did not come in time");
    made->batch = job->take();
    made->clip_errors = job->file_errors();
    result = made.release();
    return CUDAIPC_OK;
  });
}

const char* cudaipc_batch_decoder_take_warning(cudaipc_batch_decoder* decoder) {
  if (decoder == nullptr || decoder->stamp.inherited()) return nullptr;
  return take_warning(decoder->decoder.warnings());
}

void cudaipc_batch_decoder_close(cudaipc_batch_decoder* decoder) {
  if (decoder != nullptr && !decoder->stamp.inherited()) delete decoder;
}
