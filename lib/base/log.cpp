#include "base/log.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/time.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {

std::array<std::atomic<LogLevel>, kLogCategoryNames.size()> detail::log_thresholds{};

struct LogHandler::Entry {
  std::optional<LogLevels> levels;  // Guarded by the registry's mutex.
  Function function;
  std::atomic<bool> closed{false};
};

namespace {

constexpr std::array kLevelNames{"off", "error", "warning", "info", "debug"};
// Past this many waiting records, new ones are only counted.
constexpr size_t kMostQueuedRecords = 4096;

thread_local bool is_log_thread = false;

size_t position_of(std::string_view name, const auto& names, const char* what) {
  std::string known;
  for (size_t position = 0; position < names.size(); ++position) {
    if (name == names.at(position)) return position;
    known += std::string(" ") + names.at(position);
  }
  throw Error(Errc::InvalidArgument,
              "\"" + printable(name) + "\" is not a log " + what + ". Use one of:" + known + ".");
}

// The handlers, and the levels that CUDAIPC_LOG asks for. There is one, which is never destroyed.
// A forked child keeps its parent's, so the mutex is held across fork().
class Registry {
 public:
  using Entry = LogHandler::Entry;

  static Registry& get() {
    static Registry* const registry = [] {
      const auto unlock = [] { get().mutex_.unlock(); };
      pthread_atfork([] { get().mutex_.lock(); }, unlock, unlock);
      return new Registry;
    }();
    return *registry;
  }

  template <typename Change>
  void change(const Change& apply) {
    const std::lock_guard lock(mutex_);
    apply(entries_);
    for (size_t category = 0; category < from_environment_.size(); ++category) {
      LogLevel threshold = from_environment_.at(category);
      for (const auto& entry : entries_) {
        if (entry->levels) threshold = std::max(threshold, entry->levels->at(category));
      }
      detail::log_thresholds.at(category) = threshold;
    }
  }

  struct Destinations {
    std::vector<std::shared_ptr<Entry>> handlers;
    bool standard_error = false;
  };

  Destinations destinations_of(const LogRecord& record) {
    const auto wants = [&](const LogLevels& levels) {
      return levels.at(static_cast<size_t>(record.category)) >= record.level;
    };
    const std::lock_guard lock(mutex_);
    Destinations destinations{{}, wants(from_environment_)};
    for (const auto& entry : entries_) {
      if (!entry->levels) destinations.standard_error = false;
      if (wants(entry->levels.value_or(from_environment_))) destinations.handlers.push_back(entry);
    }
    return destinations;
  }

 private:
  Registry() {
    const char* text = secure_getenv("CUDAIPC_LOG");
    try {
      if (text != nullptr) from_environment_ = parse_log_levels(text);
    } catch (const Error& error) {
      dprintf(STDERR_FILENO, "cudaipc: CUDAIPC_LOG is ignored. %s\n", error.what());
    }
    change([](auto&) {});
  }

  std::mutex mutex_;
  LogLevels from_environment_{};
  std::vector<std::shared_ptr<Entry>> entries_;
};

[[maybe_unused]] const Registry& kReadsTheEnvironmentAtLoad = Registry::get();

void print(const LogRecord& record) {
  // It bypasses stdio, whose lock exit() would wait for if standard error were a full pipe.
  const std::string line =
      std::to_string(static_cast<double>(record.time) / 1e9) + " cudaipc[" +
      std::to_string(getpid()) + "] " + kLevelNames.at(static_cast<size_t>(record.level)) + " " +
      kLogCategoryNames.at(static_cast<size_t>(record.category)) + ": " + record.message + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

// The records on their way to the handlers. Each process has one. Any thread adds to it, and its
// own thread runs only while records wait.
class RecordQueue {
 public:
  void add(LogRecord record) {
    static std::once_flag flushes_at_exit;
    std::call_once(flushes_at_exit, [] { (void)std::atexit(flush_log); });
    const std::lock_guard lock(mutex_);
    if (records_.size() < kMostQueuedRecords) {
      records_.push_back(std::move(record));
    } else {
      ++lost_;
    }
    if (running_) return;
    start_helper_thread("cudaipc-log", [this] { run(); });
    running_ = true;
  }

  void flush() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, time_limits::kLogFlush, [this] { return !running_; });
  }

  void close_handler(LogHandler::Entry& entry) {
    std::unique_lock lock(mutex_);
    entry.closed = true;
    if (!is_log_thread) changed_.wait(lock, [&] { return calling_ != &entry; });
  }

 private:
  void run() {
    is_log_thread = true;
    std::unique_lock lock(mutex_);
    while (!records_.empty()) {
      const LogRecord record = std::move(records_.front());
      records_.pop_front();
      if (lost_ > 0 && records_.size() < kMostQueuedRecords / 2) report_lost_records(record);
      lock.unlock();
      try {
        deliver(record);
      } catch (...) {  // NOLINT(bugprone-empty-catch): a failure to log cannot be logged.
      }
      lock.lock();
    }
    running_ = false;
    changed_.notify_all();
  }

  // The report takes the category and level of a wanted record, so that somebody receives it.
  void report_lost_records(const LogRecord& like) {
    records_.push_back({like.category, like.level, monotonic_ns(), __FILE_NAME__, __LINE__,
                        std::to_string(std::exchange(lost_, 0)) +
                            " log records were lost, because they came faster than they were "
                            "read. Choose a lower level."});
  }

  void deliver(const LogRecord& record) {
    const auto destinations = Registry::get().destinations_of(record);
    if (destinations.standard_error) print(record);
    for (const auto& entry : destinations.handlers) {
      set_calling(entry.get());
      const std::shared_ptr<void> call_ends(nullptr, [this](void*) { set_calling(nullptr); });
      if (!entry->closed) entry->function(record);
    }
  }

  void set_calling(const LogHandler::Entry* entry) {
    const std::lock_guard lock(mutex_);
    calling_ = entry;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<LogRecord> records_;
  uint64_t lost_ = 0;
  bool running_ = false;
  const LogHandler::Entry* calling_ = nullptr;
};

}  // namespace

LogLevels parse_log_levels(std::string_view text) {
  LogLevels levels{};
  while (!text.empty()) {
    const std::string_view entry = text.substr(0, text.find(','));
    text.remove_prefix(std::min(entry.size() + 1, text.size()));
    const size_t colon = entry.find(':');
    const std::string_view category =
        colon == std::string_view::npos ? "*" : entry.substr(0, colon);
    const auto level =
        static_cast<LogLevel>(position_of(entry.substr(colon + 1), kLevelNames, "level"));
    if (category == "*") {
      levels.fill(level);
    } else {
      levels.at(position_of(category, kLogCategoryNames, "category")) = level;
    }
  }
  return levels;
}

LogHandler::LogHandler(std::optional<LogLevels> levels, Function function)
    : entry_(std::make_shared<Entry>(levels, std::move(function))) {
  Registry::get().change([this](auto& entries) { entries.push_back(entry_); });
}

LogHandler::~LogHandler() {
  flush_log();
  Registry::get().change([this](auto& entries) { std::erase(entries, entry_); });
  per_process<RecordQueue>().close_handler(*entry_);
}

void LogHandler::set_levels(std::optional<LogLevels> levels) {
  Registry::get().change([&](auto&) { entry_->levels = levels; });
}

void flush_log() noexcept {
  if (!is_log_thread) per_process<RecordQueue>().flush();
}

void detail::queue_log_record(LogCategory category, LogLevel level, const char* file, int line,
                              std::string_view message) {
  per_process<RecordQueue>().add({category, level, monotonic_ns(), file, line, printable(message)});
}

}  // namespace cudaipc
