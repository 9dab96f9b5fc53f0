#include "base/log.hpp"

#include <future>
#include <thread>
#include <vector>

#include "base/time_limits.hpp"
#include "support.hpp"

namespace cudaipc::test {

TEST_CASE("later entries of a list of log levels override earlier ones") {
  const LogLevels levels = parse_log_levels("cuda:debug,warning,producer:debug,meta:off");
  const auto level_of = [&](LogCategory category) {
    return levels.at(static_cast<size_t>(category));
  };
  CHECK(level_of(LogCategory::Producer) == LogLevel::Debug);
  CHECK(level_of(LogCategory::Cuda) == LogLevel::Warning);
  CHECK(level_of(LogCategory::Meta) == LogLevel::Off);
  CHECK(parse_log_levels("") == LogLevels{});
  for (const char* bad : {"loud", "producer", "camera:debug", "producer:", "info,,debug"}) {
    CAPTURE(bad);
    CHECK(error_of([&] { parse_log_levels(bad); }) == Errc::InvalidArgument);
  }
}

TEST_CASE("a log message is evaluated only while a handler wants it") {
  int evaluated = 0;
  const auto log_all = [&] {
    CUDAIPC_LOG(Batch, Info, "info\x1b " + std::to_string(++evaluated));
    CUDAIPC_LOG(Batch, Debug, "debug " + std::to_string(++evaluated));
  };
  std::vector<std::string> messages;
  log_all();
  {
    const LogHandler handler(parse_log_levels("batch:info"),
                             [&](const LogRecord& record) { messages.push_back(record.message); });
    log_all();
  }
  log_all();
  CHECK(evaluated == 1);
  CHECK((messages == std::vector<std::string>{"info? 1"}));
}

TEST_CASE("a handler that blocks holds up no caller, and is told how many records it lost") {
  constexpr size_t kRecords = 10'000;
  std::promise<void> unblock;
  std::promise<size_t> lost;
  size_t received = 0;
  size_t lost_count = 0;
  {
    const LogHandler handler(
        parse_log_levels("batch:info"),
        [&, unblocked = unblock.get_future().share()](const LogRecord& record) {
          unblocked.wait();
          if (record.message == "record") return (void)++received;
          lost.set_value(std::stoul(record.message));
        });
    for (size_t count = 0; count < kRecords; ++count) CUDAIPC_LOG(Batch, Info, "record");
    unblock.set_value();
    lost_count = lost.get_future().get();
  }
  CHECK(lost_count > 0);
  CHECK(received + lost_count == kRecords);
}

TEST_CASE("destroying a handler waits for its call in progress") {
  std::promise<void> entered;
  std::atomic<bool> returned{false};
  {
    const LogHandler handler(parse_log_levels("batch:info"), [&](const LogRecord&) {
      entered.set_value();
      // This is longer than the destructor waits for queued records.
      std::this_thread::sleep_for(time_limits::kLogFlush * 2);
      returned = true;
    });
    CUDAIPC_LOG(Batch, Info, "record");
    entered.get_future().wait();
  }
  CHECK(returned);
}

}  // namespace cudaipc::test
