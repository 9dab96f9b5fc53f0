#include "session/consumer/discovery.hpp"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <sstream>

#include "base/time_limits.hpp"
#include "transport/socket_file.hpp"

namespace cudaipc {
namespace {

namespace fs = std::filesystem;

// Each takes a descriptor, of which a process usually has 1024.
constexpr size_t kMostRequests = 256;

std::vector<std::string> default_folders() {
  const char* const given = std::getenv("CUDAIPC_FOLDERS");  // NOLINT(concurrency-mt-unsafe)
  if (given == nullptr) return {fs::path(kDefaultAddress).parent_path()};
  std::vector<std::string> folders;
  std::istringstream list(given);
  for (std::string folder; std::getline(list, folder, ':');) folders.push_back(folder);
  return folders;
}

void require_folder(const std::string& folder) {
  std::error_code problem;
  const fs::directory_iterator opened(folder, problem);
  if (!problem) return;
  throw Error(Errc::Address, "Could not read the folder \"" + printable(folder) +
                                 "\": " + problem.message() +
                                 ". Give a folder that holds the streams' sockets.");
}

// A folder that has gone, or is not there yet, has no streams.
void add_sockets(const std::string& folder, std::map<std::string, ino_t>& sockets) {
  std::error_code problem;
  // An absolute path can be taken for neither an abstract address nor a URI.
  for (fs::directory_iterator entry(fs::absolute(folder, problem), problem);
       !problem && entry != fs::directory_iterator(); entry.increment(problem)) {
    if (entry->path().extension() != ".lock") continue;
    const std::string path = fs::path(entry->path()).replace_extension();
    struct stat status{};
    if (has_our_lock_file(path) && lstat(path.c_str(), &status) == 0) sockets[path] = status.st_ino;
  }
}

}  // namespace

const char* name_of(StreamState state) {
  constexpr std::array kNames{"live", "ended", "frozen", "stale", "unreachable", "gone"};
  return kNames.at(static_cast<size_t>(state));
}

Discovery::Discovery(std::vector<std::string> folders, Clock::duration timeout)
    : folders_(std::move(folders)), timeout_(timeout) {
  std::ranges::for_each(folders_, require_folder);
  if (folders_.empty()) folders_ = default_folders();
}

Discovery::~Discovery() = default;

void Discovery::scan() {
  std::map<std::string, ino_t> sockets;
  for (const std::string& folder : folders_) add_sockets(folder, sockets);
  for (const auto& [address, inode] : sockets_) {
    const auto now = sockets.find(address);
    if (now == sockets.end() || now->second != inode) requests_.erase(address);
  }
  sockets_ = std::move(sockets);
  // With more streams than one round gets through, the rest must have their turn first.
  if (!unasked_.empty()) return;
  for (const std::string& address : std::views::keys(sockets_)) ask(address);
}

void Discovery::ask(const std::string& address) {
  unasked_.push_back(address);
}

size_t Discovery::undecided() const {
  return std::ranges::count_if(std::views::values(requests_),
                               [](const Request& request) { return request.expires != kForever; });
}

bool Discovery::is_done() const {
  return found_.empty() && unasked_.empty() && undecided() == 0;
}

void Discovery::start_requests() {
  for (size_t open = undecided(); !unasked_.empty() && open < kMostRequests; unasked_.pop_front()) {
    const std::string& address = unasked_.front();
    if (const auto known = requests_.find(address); known != requests_.end()) {
      // A frozen producer may have answered at last.
      if (known->second.expires == kForever && read_answer(address, known->second)) {
        requests_.erase(known);
      }
      continue;
    }
    try {
      requests_.emplace(address, Request{Inspection(Address(address)), Clock::now() + timeout_});
      ++open;
    } catch (const Error& error) {
      add_failure(address, error);
    }
  }
}

void Discovery::add_failure(const std::string& address, const Error& error) {
  const bool is_stale = error.code() == Errc::NoProducer;
  // A producer that has stopped since the scan has taken its socket with it.
  if (is_stale && sockets_.contains(address) && !has_our_lock_file(address)) {
    sockets_.erase(address);
    return;
  }
  found_.push_back(
      {address, is_stale ? StreamState::Stale : StreamState::Unreachable, {}, error.what()});
}

bool Discovery::read_answer(const std::string& address, Request& request) {
  try {
    auto report = request.inspection.take();
    if (!report) return false;
    const StreamState state = report->finished ? StreamState::Ended : StreamState::Live;
    found_.push_back({address, state, std::move(report)});
  } catch (const Error& error) {
    add_failure(address, error);
  }
  return true;
}

void Discovery::wait_for_answers(Deadline deadline) {
  std::vector<pollfd> fds;
  for (const Request& request : std::views::values(requests_)) {
    fds.push_back({request.expires != kForever ? request.inspection.fd() : -1, POLLIN, 0});
    deadline = std::min(deadline, request.expires);
  }
  const Deadline began = Clock::now();
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline, began) - began);
  poll(fds.data(), fds.size(), static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX)));

  const Deadline now = Clock::now();
  auto entry = requests_.begin();
  for (const pollfd& polled : fds) {
    auto& [address, request] = *entry;
    const bool is_due = now >= request.expires;
    bool is_over = (polled.revents != 0 || is_due) && read_answer(address, request);
    if (is_due && !is_over) {
      found_.push_back({address, StreamState::Frozen, {}, request.inspection.unanswered().what()});
      request.expires = kForever;
      is_over = request.inspection.fd() < 0;
    }
    entry = is_over ? requests_.erase(entry) : std::next(entry);
  }
}

std::optional<FoundStream> Discovery::next(Deadline deadline) {
  while (found_.empty()) {
    start_requests();
    if (found_.empty() && undecided() > 0) wait_for_answers(deadline);
    if (found_.empty() && (is_done() || Clock::now() >= deadline)) return std::nullopt;
  }
  FoundStream stream = std::move(found_.front());
  found_.pop_front();
  return stream;
}

std::vector<FoundStream> Discovery::gather(Deadline deadline) {
  std::vector<FoundStream> streams;
  while (auto stream = next(deadline)) streams.push_back(std::move(*stream));
  std::ranges::stable_sort(streams, {}, &FoundStream::address);
  return streams;
}

std::vector<FoundStream> Discovery::changes() {
  scan();
  std::vector<FoundStream> changed;
  for (FoundStream& stream : gather(Clock::now() + time_limits::kDiscoveryRound)) {
    if (!sockets_.contains(stream.address)) continue;
    const std::pair now(stream.state, stream.report ? stream.report->caps : "");
    const auto [shown, is_new] = shown_.try_emplace(stream.address, now);
    if (is_new || std::exchange(shown->second, now) != now) changed.push_back(std::move(stream));
  }
  std::erase_if(shown_, [&](const auto& shown) {
    if (sockets_.contains(shown.first)) return false;
    changed.push_back({shown.first, StreamState::Gone});
    return true;
  });
  return changed;
}

}  // namespace cudaipc
