#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/export.hpp"

// The library's log. A record goes to every LogHandler that wants it, and to standard error if the
// CUDAIPC_LOG variable asks for it.
//
// Records are made under the library's locks and on its I/O thread, where nothing may block or run
// a caller's code. So they are queued, and a thread of their own passes them on.
namespace cudaipc {

// The numbers are those of cudaipc_log_level.
enum class LogLevel : uint8_t { Off = 0, Error = 1, Warning = 2, Info = 3, Debug = 4 };

enum class LogCategory : uint8_t {
  Producer,
  Consumer,
  Socket,
  Memory,
  Cuda,
  Batch,
  Meta,
  Thread,
  Decode
};

inline constexpr std::array kLogCategoryNames{"producer", "consumer", "socket", "memory", "cuda",
                                              "batch",    "meta",     "thread", "decode"};

// The most detailed level that is wanted of each category.
using LogLevels = std::array<LogLevel, kLogCategoryNames.size()>;

// Reads a list such as "warning,producer:debug", in which later entries override earlier ones.
// Throws Errc::InvalidArgument.
CUDAIPC_EXPORT LogLevels parse_log_levels(std::string_view text);

struct LogRecord {
  LogCategory category = LogCategory::Thread;
  LogLevel level = LogLevel::Error;
  uint64_t time = 0;  // Nanoseconds on CLOCK_MONOTONIC.
  const char* file = "";
  int line = 0;
  std::string message;  // Valid UTF-8 without control characters.
};

// Passes records to a function for as long as this object exists. An adapter owns it, and may use
// it from any thread. The function runs on the log's thread, with no other lock of ours held.
class CUDAIPC_EXPORT LogHandler {
 public:
  using Function = std::function<void(const LogRecord&)>;

  // Without `levels`, it takes those of CUDAIPC_LOG, and takes the place of standard error.
  LogHandler(std::optional<LogLevels> levels, Function function);
  LogHandler(const LogHandler&) = delete;
  LogHandler& operator=(const LogHandler&) = delete;
  // Waits for a call in progress on another thread. The function is never called afterwards.
  ~LogHandler();

  void set_levels(std::optional<LogLevels> levels);

  struct Entry;

 private:
  std::shared_ptr<Entry> entry_;
};

// Waits until the records made so far have been passed on, or for time_limits::kLogFlush.
CUDAIPC_EXPORT void flush_log() noexcept;

namespace detail {

CUDAIPC_EXPORT extern std::array<std::atomic<LogLevel>, kLogCategoryNames.size()> log_thresholds;

CUDAIPC_EXPORT void queue_log_record(LogCategory category, LogLevel level, const char* file,
                                     int line, std::string_view message);

template <typename MakeMessage>
[[gnu::cold, gnu::noinline]] void log(LogCategory category, LogLevel level, const char* file,
                                      int line, const MakeMessage& make_message) noexcept {
  try {
    queue_log_record(category, level, file, line, make_message());
  } catch (...) {  // NOLINT(bugprone-empty-catch): a failure to log cannot be logged.
  }
}

}  // namespace detail

inline bool log_is_on(LogCategory category, LogLevel level) noexcept {
  return detail::log_thresholds[static_cast<size_t>(category)].load(std::memory_order_relaxed) >=
         level;
}

}  // namespace cudaipc

// CUDAIPC_LOG(Producer, Info, "Accepted " + name). While nobody wants the record, this is one load
// and one branch, and the message is not evaluated. It never throws or blocks.
#define CUDAIPC_LOG(category, level, ...)                                                        \
  do {                                                                                           \
    if (::cudaipc::log_is_on(::cudaipc::LogCategory::category, ::cudaipc::LogLevel::level)) {    \
      ::cudaipc::detail::log(::cudaipc::LogCategory::category, ::cudaipc::LogLevel::level,       \
                             __FILE_NAME__, __LINE__, [&] { return std::string(__VA_ARGS__); }); \
    }                                                                                            \
  } while (false)
