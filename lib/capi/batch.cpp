#include "capi/batch.hpp"

#include "base/limits.hpp"
#include "batch/batch_reader.hpp"
#include "capi/boundary.hpp"
#include "session/consumer/store.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_batch_reader {
  ProcessStamp stamp;
  std::shared_ptr<BatchReader> reader;
};

namespace {

std::vector<BatchInput> store_inputs(std::span<const char* const> addresses,
                                     const cudaipc_store_options& given) {
  require(given.expected_identity == nullptr,
          "A batch reader takes no expected_identity: it notices a change of video by itself");
  const GpuChooser choose = one_gpu_chooser(given.cuda_context, given.cuda_device_id);
  std::vector<BatchInput> inputs;
  for (const char* address : addresses) {
    require(address != nullptr, "An address is NULL");
    inputs.push_back(
        {address,
         store_opener({address, limits::kMaxHeld, given.connection_timeout_ms, choose, {}})});
  }
  return inputs;
}

}  // namespace

cudaipc_status cudaipc_batch_reader_open(const char* const* addresses, size_t address_count,
                                         const cudaipc_store_options* options,
                                         cudaipc_batch_reader** reader) {
  return cudaipc_batch_reader_open_with(addresses, address_count, options, nullptr, reader);
}

cudaipc_status cudaipc_batch_reader_open_with(const char* const* addresses, size_t address_count,
                                              const cudaipc_store_options* options,
                                              cudaipc_transform* transform,
                                              cudaipc_batch_reader** reader) {
  return guarded([&] {
    auto& result = result_at(reader);
    require(addresses != nullptr && address_count != 0,
            "A batch reader needs at least one address");
    auto self = std::make_unique<cudaipc_batch_reader>();
    self->reader =
        BatchReader::start(store_inputs(std::span(addresses, address_count),
                                        with_defaults(CUDAIPC_STORE_OPTIONS_INIT, options)),
                           transform != nullptr ? usable(transform).transform : nullptr);
    result = self.release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_reader_submit(cudaipc_batch_reader* reader, const uint64_t* indices,
                                           size_t frames) {
  return guarded([&] {
    static_assert(CUDAIPC_MAX_BATCH_FRAMES == 1024);
    require(indices != nullptr && frames >= 1 && frames <= CUDAIPC_MAX_BATCH_FRAMES,
            "A batch takes from 1 to 1024 frames of each stream");
    usable(reader).reader->submit(indices, frames);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_reader_get(cudaipc_batch_reader* reader, int64_t timeout_ms,
                                        cudaipc_batch** batch) {
  return guarded([&] {
    auto& result = result_at(batch);
    auto self = std::make_unique<cudaipc_batch>();
    self->batch = usable(reader).reader->get(deadline_of(timeout_ms));
    if (!self->batch) return report(CUDAIPC_TIMED_OUT, "The batch did not come in time");
    result = self.release();
    return CUDAIPC_OK;
  });
}

const char* cudaipc_batch_reader_take_warning(cudaipc_batch_reader* reader) {
  if (reader == nullptr || reader->stamp.inherited()) return nullptr;
  return take_warning(reader->reader->warnings());
}

void cudaipc_batch_reader_close(cudaipc_batch_reader* reader) {
  if (reader == nullptr || reader->stamp.inherited()) return;
  reader->reader->close();
  delete reader;
}

const cudaipc_batch_info* cudaipc_batch_get_info(const cudaipc_batch* batch) {
  return batch != nullptr ? &batch->batch->info() : nullptr;
}

cudaipc_status cudaipc_batch_get_data(cudaipc_batch* batch, cudaipc_stream stream, void** data) {
  return guarded([&] {
    auto& result = result_at(data);
    result = usable(batch).batch->data(stream);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_get_placement(const cudaipc_batch* batch, size_t row,
                                           cudaipc_placement* placement) {
  return guarded([&] {
    auto& result = result_at(placement);
    result = usable(batch).batch->placement(row);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_to_source(const cudaipc_batch* batch, size_t row, float* boxes,
                                       size_t box_count) {
  return guarded([&] {
    require(boxes != nullptr || box_count == 0, "The list of boxes is NULL");
    const cudaipc_placement placement = usable(batch).batch->placement(row);
    for (float* box = boxes; box != boxes + 4 * box_count; box += 4) {
      std::ranges::transform(to_source(placement, {box[0], box[1], box[2], box[3]}), box,
                             [](double at) { return static_cast<float>(at); });
    }
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_used_on(cudaipc_batch* batch, cudaipc_stream stream) {
  return guarded([&] {
    usable(batch).batch->work().add(stream);
    return CUDAIPC_OK;
  });
}

void cudaipc_batch_release(cudaipc_batch* batch, cudaipc_stream stream) {
  if (batch == nullptr || batch->stamp.inherited()) return;
  batch->batch->work().add_at_release(stream);
  delete batch;
}
