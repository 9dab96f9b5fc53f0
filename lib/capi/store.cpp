#include "session/consumer/store.hpp"

#include <mutex>
#include <set>
#include <string>

#include "batch/store_batch.hpp"
#include "capi/batch.hpp"
#include "capi/boundary.hpp"
#include "capi/frame.hpp"
#include "format/structure_text.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_store {
  explicit cudaipc_store(StoreOptions options)
      : source(std::make_shared<BatchingStore>(std::move(options))) {}
  cudaipc_store(const cudaipc_store&) = delete;
  cudaipc_store& operator=(const cudaipc_store&) = delete;
  ~cudaipc_store() { session.close(); }

  ProcessStamp stamp;
  std::shared_ptr<BatchingStore> source;  // A batch request may outlive this handle.
  Store& session = source->store();
  FrameMaker frames;
  std::mutex mutex;
  // The texts that callers were given. There are few: one for each end of the stream.
  std::set<std::string> identities;
};

struct cudaipc_pin {
  ProcessStamp stamp;
  StorePin pin;
};

namespace {

cudaipc_status report_no_answer() {
  return report(CUDAIPC_TIMED_OUT, "The producer has not answered yet");
}

}  // namespace

cudaipc_status cudaipc_store_open(const char* address, const cudaipc_store_options* options,
                                  cudaipc_store** store) {
  return guarded([&] {
    auto& result = result_at(store);
    require(address != nullptr, "The address is NULL");
    const auto given = with_defaults(CUDAIPC_STORE_OPTIONS_INIT, options);
    result =
        new cudaipc_store({address, given.max_held, given.connection_timeout_ms,
                           gpu_chooser(given.cuda_context, given.cuda_device_id),
                           StoreIdentity::from_text(
                               given.expected_identity != nullptr ? given.expected_identity : "")});
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_store_get_info(cudaipc_store* store, int64_t timeout_ms,
                                      cudaipc_store_info* info) {
  return guarded([&] {
    const FormatRef format = usable(store).session.wait_for_format(deadline_of(timeout_ms));
    if (!format) return report_no_answer();
    cudaipc_store_info found{0, 0, 0, 0, 1};
    if (format->is_video()) {
      found.width = format->video().width();
      found.height = format->video().height();
    }
    const auto rate =
        parse_fraction_text(structure_field(format->caps(), "framerate").value_or(""));
    if (rate && rate->numerator > 0 && rate->denominator > 0) {
      found.framerate_numerator = rate->numerator;
      found.framerate_denominator = rate->denominator;
    }
    write_stats(found, info);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_store_get_length(cudaipc_store* store, int64_t timeout_ms,
                                        uint64_t* length) {
  return guarded([&] {
    auto& result = result_at(length);
    const auto found = usable(store).session.length(deadline_of(timeout_ms));
    if (!found) return report(CUDAIPC_TIMED_OUT, "The stream has not ended yet");
    result = *found;
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_store_get(cudaipc_store* store, uint64_t index, int64_t timeout_ms,
                                 cudaipc_frame** frame) {
  return guarded([&] {
    auto& result = result_at(frame);
    Frame loan = usable(store).session.get(index, deadline_of(timeout_ms));
    if (!loan) return report(CUDAIPC_TIMED_OUT, "The frame did not come in time");
    result = store->frames.received(loan).release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_store_get_span(cudaipc_store* store, int64_t timeout_ms,
                                      cudaipc_span* kept) {
  return guarded([&] {
    auto& result = result_at(kept);
    const auto span = usable(store).session.locate(0, deadline_of(timeout_ms));
    if (!span) return report_no_answer();
    result = {span->first, span->stop};
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_store_index_at(cudaipc_store* store, uint64_t clock_time, int64_t timeout_ms,
                                      uint64_t* index) {
  return guarded([&] {
    auto& result = result_at(index);
    const auto span =
        usable(store).session.locate(std::max<uint64_t>(clock_time, 1), deadline_of(timeout_ms));
    if (!span) return report_no_answer();
    if (span->empty()) {
      return report(CUDAIPC_ERROR_NO_SUCH_FRAME,
                    "The producer keeps no frame that has a time: it has had none yet, or decodes "
                    "them on demand");
    }
    result = span->first;
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_store_pin(cudaipc_store* store, cudaipc_span* span, int64_t timeout_ms,
                                 cudaipc_pin** pin) {
  return guarded([&] {
    auto& result = result_at(pin);
    require(span != nullptr, "The span is NULL");
    auto granted = usable(store).session.pin({span->first, span->stop}, deadline_of(timeout_ms));
    if (!granted) return report_no_answer();
    *span = {granted->span.first, granted->span.stop};
    result = new cudaipc_pin{{}, std::move(*granted)};
    return CUDAIPC_OK;
  });
}

void cudaipc_pin_close(cudaipc_pin* pin) {
  if (pin != nullptr && !pin->stamp.inherited()) delete pin;
}

cudaipc_status cudaipc_store_request_batch(cudaipc_store* store, const uint64_t* indices,
                                           size_t count, cudaipc_batch_request** request) {
  return guarded([&] {
    auto& result = result_at(request);
    require(indices != nullptr || count == 0, "The list of indices is NULL");
    const auto batch =
        std::make_shared<StoreBatch>(usable(store).source, std::vector(indices, indices + count));
    result = new cudaipc_batch_request{{}, [batch](Deadline end) { return batch->get(end); }};
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_store_get_identity(cudaipc_store* store, const char** identity) {
  return guarded([&] {
    auto& result = result_at(identity);
    std::string text = usable(store).session.identity().to_text();
    const std::lock_guard lock(store->mutex);
    result = store->identities.insert(std::move(text)).first->c_str();
    return CUDAIPC_OK;
  });
}

void cudaipc_store_close(cudaipc_store* store) {
  if (store != nullptr && !store->stamp.inherited()) delete store;
}
