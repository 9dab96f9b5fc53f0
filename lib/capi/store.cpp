#include "session/consumer/store.hpp"

#include <mutex>
#include <set>
#include <string>

#include "capi/boundary.hpp"
#include "capi/frame.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_store {
  explicit cudaipc_store(StoreOptions options) : session(std::move(options)) {}

  ProcessStamp stamp;
  Store session;
  FrameMaker frames;
  std::mutex mutex;
  // The texts that callers were given. There are few: one for each end of the stream.
  std::set<std::string> identities;
};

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
