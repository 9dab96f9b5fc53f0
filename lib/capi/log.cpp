#include "base/log.hpp"

#include "capi/boundary.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

// Unlike other handles it has no ProcessStamp: a forked child keeps it, and may close it.
struct cudaipc_log_handler : LogHandler {
  using LogHandler::LogHandler;
};

namespace {

std::optional<LogLevels> levels_of(const char* text) {
  return text != nullptr ? std::optional(parse_log_levels(text)) : std::nullopt;
}

}  // namespace

cudaipc_status cudaipc_log_handler_open(const char* levels, cudaipc_log_callback callback,
                                        void* user_data, cudaipc_log_handler** handler) {
  return guarded([&] {
    auto& result = result_at(handler);
    require(callback != nullptr, "The callback is NULL");
    result = new cudaipc_log_handler(levels_of(levels), [=](const LogRecord& record) {
      const cudaipc_log_record plain{static_cast<cudaipc_log_level>(record.level),
                                     kLogCategoryNames.at(static_cast<size_t>(record.category)),
                                     record.message.c_str(),
                                     record.file,
                                     record.line,
                                     record.time};
      callback(&plain, user_data);
    });
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_log_handler_set_levels(cudaipc_log_handler* handler, const char* levels) {
  return guarded([&] {
    require(handler != nullptr, "The handle is NULL");
    handler->set_levels(levels_of(levels));
    return CUDAIPC_OK;
  });
}

void cudaipc_log_handler_close(cudaipc_log_handler* handler) {
  delete handler;
}
