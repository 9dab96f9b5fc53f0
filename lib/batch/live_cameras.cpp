#include "batch/live_cameras.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <ranges>

#include "base/limits.hpp"

namespace cudaipc {
namespace {

constexpr uint64_t kDoorbellNumber = 0;
constexpr uint64_t kTimerNumber = UINT64_MAX;

// Aligning needs a few frames of each camera to choose from, since their delays differ.
constexpr size_t kAlignmentDepth = 4;

LiveCamera::Queue queue_for(const SubscriberOptions& options, bool aligns) {
  const bool may_drop = options.delivery != Delivery::Lossless;
  if (aligns) return {kAlignmentDepth, may_drop};
  // Frames that wait in the camera are held, so a long queue stays with the subscriber.
  if (may_drop && options.buffer_size <= kAlignmentDepth) return {options.buffer_size, true};
  return {1, false};
}

int poll_timeout(Deadline deadline) {
  if (deadline == kForever) return -1;
  const Deadline now = Clock::now();
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline, now) - now);
  return static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX));
}

}  // namespace

LiveCameras::LiveCameras(Options options)
    : options_(std::move(options)), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw system_error("make an epoll set", errno);
  watch(changed_.fd(), kDoorbellNumber);
}

void LiveCameras::watch(int fd, uint64_t number) {
  // Edges, because a lossless camera is left unread while its queue here is full.
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = number}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    throw system_error("watch a camera", errno);
  }
}

int LiveCameras::fd() {
  const std::lock_guard lock(mutex_);
  if (!timer_) {
    Fd timer(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!timer) throw system_error("make a timer", errno);
    watch(timer.get(), kTimerNumber);
    timer_ = std::move(timer);
    make_fd_readable_at(kNoWait);
  }
  return epoll_.get();
}

void LiveCameras::make_fd_readable_at(Deadline time) {
  if (!timer_) return;
  itimerspec setting{};  // All zeros stops the timer.
  if (time != kForever) {
    const auto parts =
        std::lldiv(std::max<int64_t>(time.time_since_epoch().count(), 1), std::nano::den);
    setting.it_value = {parts.quot, parts.rem};
  }
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

LiveCameras::Members::iterator LiveCameras::find(const std::string& address) {
  const auto found = numbers_.find(address);
  if (found != numbers_.end()) return members_.find(found->second);
  throw Error(Errc::InvalidArgument, "\"" + printable(address) +
                                         "\" is not one of the batcher's cameras. Give its address "
                                         "as it was added.");
}

void LiveCameras::add(const std::string& address, std::shared_ptr<void> attachment) {
  const std::lock_guard lock(mutex_);
  if (numbers_.contains(address)) {
    throw Error(Errc::InvalidArgument, "\"" + printable(address) +
                                           "\" is one of the batcher's cameras already. Give each "
                                           "address once.");
  }
  if (members_.size() == limits::kLiveCameras) {
    throw Error(Errc::InvalidArgument, "A batcher takes " + std::to_string(limits::kLiveCameras) +
                                           " cameras at most. Use several.");
  }
  SubscriberOptions options = options_.subscriber;
  options.address = address;
  options.reads_until_empty = true;
  const LiveCamera::Queue queue = queue_for(options, options_.alignment.has_value());
  options.buffer_size = std::max<uint32_t>(options.buffer_size, queue.depth);
  options.max_held = std::min<uint32_t>(options.max_held + queue.depth, limits::kMaxHeld);

  auto camera = std::make_unique<LiveCamera>(std::move(options), queue, warnings_);
  watch(camera->fd(), ++last_number_);
  members_[last_number_] = {std::move(camera), std::move(attachment)};
  numbers_[address] = last_number_;
}

void LiveCameras::remove(const std::string& address) {
  const std::lock_guard lock(mutex_);
  const auto member = find(address);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, member->second.camera->fd(), nullptr);
  members_.erase(member);
  numbers_.erase(address);
  // The next batch may have been waiting for this camera alone.
  changed_.ring();
}

std::pair<SubscriberStats, std::shared_ptr<void>> LiveCameras::stats(const std::string& address) {
  const std::lock_guard lock(mutex_);
  const Member& member = find(address)->second;
  return {member.camera->stats(), member.attachment};
}

Wait LiveCameras::next(Deadline deadline, std::vector<Row>& rows) {
  const DeadlineMutex::Lock turn(reading_, deadline);
  if (!turn) return Wait::TimedOut;
  std::unique_lock lock(mutex_);
  for (Deadline look_at = kNoWait;;) {
    // A batch is not complete before its last camera, so the others' frames need no wake-up.
    const auto last = look_at != kNoWait && look_at != kForever ? last_to_come() : std::nullopt;
    if (last) wait_for(*last, std::min(look_at, deadline), lock);
    wait_for_events(last ? kNoWait : std::min(look_at, deadline), lock);
    look_at = take_rows(rows);
    // After a batch there may be another, and the end is given again and again.
    const bool is_done = !rows.empty() || are_all_over();
    make_fd_readable_at(is_done ? kNoWait : look_at);
    if (is_done && rows.empty()) throw_first_failure();
    if (is_done) return Wait::Done;
    if (Clock::now() >= deadline) return Wait::TimedOut;
    refuse_to_wait_at_exit();
  }
}

void LiveCameras::mark_lost(std::span<const Row> rows) {
  const std::lock_guard lock(mutex_);
  for (const Row& row : rows) {
    const auto member = members_.find(row.giver);
    if (member != members_.end()) member->second.camera->mark_lost();
  }
}

std::optional<uint64_t> LiveCameras::last_to_come() const {
  std::optional<uint64_t> last;
  Deadline heard{};
  for (auto queue = queues_.begin(); const auto& [number, member] : members_) {
    const bool is_missing = queue->is_awaited && queue->times.empty();
    ++queue;
    if (!is_missing || member.camera->last_heard() < heard) continue;
    last = number;
    heard = member.camera->last_heard();
  }
  return last;
}

void LiveCameras::wait_for(uint64_t number, Deadline deadline, std::unique_lock<std::mutex>& lock) {
  LiveCamera& camera = *members_.at(number).camera;
  camera.mark_readable();
  std::array<pollfd, 2> fds{{{camera.fd(), POLLIN, 0}, {changed_.fd(), POLLIN, 0}}};
  lock.unlock();
  poll(fds.data(), fds.size(), poll_timeout(deadline));
  lock.lock();
  if (fds[1].revents != 0) changed_.clear();
}

void LiveCameras::wait_for_events(Deadline deadline, std::unique_lock<std::mutex>& lock) {
  std::array<epoll_event, limits::kLiveCameras + 1> events;
  lock.unlock();
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), poll_timeout(deadline));
  lock.lock();
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const uint64_t number = event.data.u64;
    if (number == kDoorbellNumber) changed_.clear();
    const auto member = members_.find(number);
    if (member != members_.end()) member->second.camera->mark_readable();
  }
}

Deadline LiveCameras::take_rows(std::vector<Row>& rows) {
  const Deadline now = Clock::now();
  Deadline first_came = kForever;
  bool has_more_to_read = false;
  queues_.resize(members_.size());
  for (auto queue = queues_.begin(); const Member& member : std::views::values(members_)) {
    LiveCamera& camera = *member.camera;
    camera.read(now);
    camera.describe(*queue);
    first_came = std::min(first_came, queue++->waiting_since);
    has_more_to_read |= camera.has_more_to_read();
  }
  const Deadline due = first_came == kForever ? kForever : first_came + options_.max_wait;
  AlignmentRule rule{std::nullopt, options_.subscriber.delivery != Delivery::Lossless};
  if (options_.alignment) rule.span = std::chrono::nanoseconds(*options_.alignment).count();
  const std::optional<Choice> choice = choose_frames(queues_, rule, now >= due);
  if (!choice) return has_more_to_read ? kNoWait : due;

  rows.reserve(members_.size());
  for (const auto& [number, member] : members_) {
    LiveCamera& camera = *member.camera;
    const std::optional<size_t> place = (*choice)[rows.size()];
    if (queues_[rows.size()].times.empty()) camera.mark_missed(now);
    rows.push_back({camera.address(), place ? camera.take(*place) : LiveCamera::Taken{},
                    member.attachment, place ? number : 0});
  }
  return kNoWait;
}

bool LiveCameras::are_all_over() const {
  const auto is_over = [](const Member& member) { return member.camera->is_over(); };
  return !members_.empty() && std::ranges::all_of(std::views::values(members_), is_over);
}

void LiveCameras::throw_first_failure() const {
  for (const Member& member : std::views::values(members_)) {
    if (const auto& failure = member.camera->failure()) throw Error(*failure);
  }
}

}  // namespace cudaipc
