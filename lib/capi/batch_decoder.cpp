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
    usable(decoder).decoder.submit(std::vector<std::string>(paths, paths + path_count),
                                   {indices, path_count * frames});
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_decoder_get(cudaipc_batch_decoder* decoder, int64_t timeout_ms,
                                         cudaipc_batch** batch) {
  return guarded([&] {
    auto& result = result_at(batch);
    auto made = std::make_unique<cudaipc_batch>();
    made->batch = usable(decoder).decoder.get(deadline_of(timeout_ms));
    if (!made->batch) return report(CUDAIPC_TIMED_OUT, "The batch did not come in time");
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
