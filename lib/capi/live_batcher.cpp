#include <chrono>
#include <string>
#include <vector>

#include "batch/live_cameras.hpp"
#include "capi/batch.hpp"
#include "capi/boundary.hpp"
#include "capi/frame.hpp"
#include "capi/subscriber.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_live_batcher {
  cudaipc_live_batcher(LiveCameras::Options options, std::shared_ptr<Transform> given)
      : cameras(std::move(options)), transform(std::move(given)) {}

  ProcessStamp stamp;
  LiveCameras cameras;
  const std::shared_ptr<Transform> transform;
  std::mutex mutex;
  // Once any camera has been on a GPU, batches stay there, whichever cameras are in them.
  std::shared_ptr<Gpu> gpu;
};

namespace {

Clock::duration duration_of(double milliseconds, const char* complaint) {
  constexpr double kDay = 24 * 3600 * 1000;
  require(milliseconds >= 0 && milliseconds <= kDay, complaint);
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

LiveCameras::Options camera_options(const cudaipc_live_batcher_options& given) {
  cudaipc_subscriber_options subscriber = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  subscriber.reconnect = CUDAIPC_RECONNECT_ALWAYS;
  subscriber = with_defaults(subscriber, given.subscriber);
  require(subscriber.busy_poll == 0, "A live batcher cannot busy_poll");
  LiveCameras::Options options{
      session_options("", subscriber),
      duration_of(given.max_wait_ms, "max_wait_ms must be from 0 to a day"), std::nullopt};
  options.subscriber.choose_gpu =
      one_gpu_chooser(subscriber.cuda_context, subscriber.cuda_device_id);
  if (!(given.align_ms < 0)) {
    options.alignment = duration_of(given.align_ms, "align_ms must be from 0 to a day");
  }
  return options;
}

void add(cudaipc_live_batcher& self, const char* address) {
  require(address != nullptr, "An address is NULL");
  self.cameras.add(address, std::make_shared<FrameMaker>());
}

std::unique_ptr<cudaipc_batch> make_batch(cudaipc_live_batcher& self,
                                          std::vector<LiveCameras::Row>& rows) {
  auto made = std::make_unique<cudaipc_batch>();
  std::vector<Transform::Source> sources(rows.size());
  const std::lock_guard lock(self.mutex);
  for (size_t row = 0; row < rows.size(); ++row) {
    auto& [address, taken, maker, giver] = rows[row];
    made->live_rows.push_back({std::move(address), nullptr});
    if (!taken.frame) continue;
    auto& frame = made->live_rows.back().frame;
    frame.reset(static_cast<FrameMaker*>(maker.get())->received(taken.frame).release());
    frame->info.discont = taken.after_gap ? 1 : 0;
    sources[row] = {{&frame->description->format->video(), frame->picture, {}},
                    frame->info.context};
    if (!self.gpu) self.gpu = frame->work.gpu();
  }
  made->batch = self.transform->run_anywhere(sources, self.gpu, [&](const Fence& has_read) {
    for (const auto& row : made->live_rows) {
      if (row.frame) row.frame->work.add(has_read);
    }
  });
  return made;
}

cudaipc_batch::LiveRow& live_row(cudaipc_batch* batch, size_t row) {
  require(row < usable(batch).live_rows.size(), "The batch has no such row of a live camera");
  return batch->live_rows[row];
}

}  // namespace

cudaipc_status cudaipc_live_batcher_open(const char* const* addresses, size_t address_count,
                                         const cudaipc_live_batcher_options* options,
                                         cudaipc_transform* transform,
                                         cudaipc_live_batcher** batcher) {
  return guarded([&] {
    auto& result = result_at(batcher);
    require(addresses != nullptr || address_count == 0, "The list of addresses is NULL");
    const TransformOptions& sizes = usable(transform).transform->options();
    require(sizes->width != 0 && sizes->height != 0,
            "Cameras may have any size, so give a live batcher's transform a width and a height");
    auto self = std::make_unique<cudaipc_live_batcher>(
        camera_options(with_defaults(CUDAIPC_LIVE_BATCHER_OPTIONS_INIT, options)),
        transform->transform);
    for (const char* address : std::span(addresses, address_count)) add(*self, address);
    result = self.release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_live_batcher_add(cudaipc_live_batcher* batcher, const char* address) {
  return guarded([&] {
    add(usable(batcher), address);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_live_batcher_remove(cudaipc_live_batcher* batcher, const char* address) {
  return guarded([&] {
    require(address != nullptr, "The address is NULL");
    usable(batcher).cameras.remove(address);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_live_batcher_get(cudaipc_live_batcher* batcher, int64_t timeout_ms,
                                        cudaipc_batch** batch) {
  return guarded([&] {
    auto& result = result_at(batch);
    std::vector<LiveCameras::Row> rows;
    if (usable(batcher).cameras.next(deadline_of(timeout_ms), rows) != Wait::Done) {
      return report(CUDAIPC_TIMED_OUT, "No batch came in time");
    }
    if (rows.empty()) return report(CUDAIPC_END_OF_STREAM, "Every stream has ended");
    try {
      result = make_batch(*batcher, rows).release();
    } catch (...) {
      batcher->cameras.mark_lost(rows);
      throw;
    }
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_live_batcher_get_fd(cudaipc_live_batcher* batcher, int* fd) {
  return guarded([&] {
    auto& result = result_at(fd) = -1;
    result = usable(batcher).cameras.fd();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_live_batcher_get_stats(cudaipc_live_batcher* batcher, const char* address,
                                              cudaipc_subscriber_stats* stats) {
  return guarded([&] {
    require(address != nullptr, "The address is NULL");
    const auto [now, maker] = usable(batcher).cameras.stats(address);
    write_subscriber_stats(now, static_cast<FrameMaker*>(maker.get())->copied(), stats);
    return CUDAIPC_OK;
  });
}

const char* cudaipc_live_batcher_take_warning(cudaipc_live_batcher* batcher) {
  if (batcher == nullptr || batcher->stamp.inherited()) return nullptr;
  return take_warning(batcher->cameras.warnings());
}

void cudaipc_live_batcher_close(cudaipc_live_batcher* batcher) {
  if (batcher != nullptr && !batcher->stamp.inherited()) delete batcher;
}

cudaipc_status cudaipc_batch_take_frame(cudaipc_batch* batch, size_t row, const char** address,
                                        cudaipc_frame** frame) {
  return guarded([&] {
    auto& result = result_at(frame);
    cudaipc_batch::LiveRow& found = live_row(batch, row);
    if (address != nullptr) *address = found.address.c_str();
    result = found.frame.release();
    return CUDAIPC_OK;
  });
}
