#include "session/consumer/discovery.hpp"

#include <span>

#include "capi/boundary.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

// The caller's handle of one look at some folders, for one thread at a time.
struct cudaipc_discovery {
  cudaipc_discovery(std::vector<std::string> folders, Clock::duration timeout)
      : session(std::move(folders), timeout) {}

  ProcessStamp stamp;
  Discovery session;
  FoundStream last;
  cudaipc_found_stream described{};  // It points into `last`.
};

namespace {

cudaipc_found_stream describe(const FoundStream& stream) {
  cudaipc_found_stream found{};
  found.address = stream.address.c_str();
  found.state = static_cast<cudaipc_stream_state>(stream.state);
  found.caps = "";
  found.ipc_mode = CUDAIPC_IPC_MODE_AUTO;
  found.frame_age = CUDAIPC_NONE;
  if (!stream.report) {
    found.problem = stream.problem.c_str();
    return found;
  }
  const PublisherStats& report = *stream.report;
  found.caps = report.caps.c_str();
  if (report.transport <= Transport::Host) {
    found.ipc_mode = static_cast<cudaipc_ipc_mode>(report.transport);
  }
  if (report.activity) {
    found.rate = report.activity->rate;
    found.frame_age = report.activity->frame_age;
  }
  found.published = report.published;
  found.history = report.history;
  found.num_clients = static_cast<uint32_t>(report.consumers.size());
  return found;
}

}  // namespace

cudaipc_status cudaipc_discovery_open(const char* const* folders, size_t folder_count,
                                      int64_t answer_ms, cudaipc_discovery** discovery) {
  return guarded([&] {
    auto& result = result_at(discovery);
    require(folders != nullptr || folder_count == 0, "The list of folders is NULL");
    const std::chrono::milliseconds timeout(answer_ms);
    require(answer_ms > 0 && timeout <= std::chrono::days(1),
            "The time for an answer must be from 1 ms to a day");
    std::vector<std::string> paths;
    for (const char* folder : std::span(folders, folder_count)) {
      require(folder != nullptr, "A folder is NULL");
      paths.emplace_back(folder);
    }
    auto self = std::make_unique<cudaipc_discovery>(std::move(paths), timeout);
    self->session.scan();
    result = self.release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_discovery_next(cudaipc_discovery* discovery, int64_t timeout_ms,
                                      const cudaipc_found_stream** stream) {
  return guarded([&] {
    auto& result = result_at(stream);
    auto& self = usable(discovery);
    auto found = self.session.next(deadline_of(timeout_ms));
    if (!found && self.session.is_done()) {
      return report(CUDAIPC_END_OF_STREAM, "There are no more streams");
    }
    if (!found) return report(CUDAIPC_TIMED_OUT, "No more producers have answered yet");
    self.last = std::move(*found);
    self.described = describe(self.last);
    result = &self.described;
    return CUDAIPC_OK;
  });
}

void cudaipc_discovery_close(cudaipc_discovery* discovery) {
  if (discovery != nullptr && !discovery->stamp.inherited()) delete discovery;
}
