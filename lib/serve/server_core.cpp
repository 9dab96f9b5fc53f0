#include "serve/server_core.hpp"

#include <algorithm>

#include "base/time_limits.hpp"
#include "serve/content_id.hpp"
#include "serve/default_budget.hpp"

namespace cudaipc {
namespace {

bool is_turned(const TrackInfo& info) {
  return info.rotation != 0 || info.is_mirrored;
}

void check_file(const ServerOptions& options, const TrackInfo& info) {
  if (options.refuses_truncated_file && info.is_truncated) {
    throw Error(Errc::BadFile, info.name +
                                   " is cut off: it is shorter than its own header says. Copy or "
                                   "download it again.");
  }
  if (options.video.upright && !options.video.conversion && is_turned(info)) {
    throw Error(Errc::InvalidArgument,
                "The video in " + info.name +
                    " is stored turned, and only formats such as RGB can be set upright. Choose "
                    "one of those, or turn upright off.");
  }
}

void check_budget(const ServerOptions& options, const ServerStatus& plan, const TrackInfo& info) {
  if (plan.estimated_bytes <= plan.memory_budget) return;
  const std::string start =
      "The memory-budget of " + byte_count_text(plan.memory_budget) + " cannot hold ";
  const std::string need = byte_count_text(plan.estimated_bytes);
  if (options.on_demand) {
    throw Error(Errc::OutOfMemory, start + "even one frame of " + info.name + ", which needs " +
                                       need + ". Raise memory-budget.");
  }
  throw Error(Errc::OutOfMemory,
              start + "about " + std::to_string(plan.length) + " frames of " + info.name +
                  ", which need " + need +
                  ". Raise memory-budget, lower max-frames, or serve the video on demand.");
}

// On demand, it is the frames that the cache can hold, by which the pool sizes its regions.
int64_t history_for(const ServerOptions& options, const ServerStatus& plan) {
  if (!options.on_demand) return -1;
  const uint64_t frame_bytes = plan.format->layout(plan.transport != Transport::Host).size;
  const uint64_t capacity = plan.memory_budget / SlotPool::slot_bytes(frame_bytes);
  return static_cast<int64_t>(std::min<uint64_t>({capacity, plan.length, INT32_MAX}));
}

std::filesystem::path absolute_or_same(const std::string& path) {
  std::error_code failure;
  auto absolute = std::filesystem::absolute(path, failure);
  return failure ? std::filesystem::path(path) : absolute;
}

}  // namespace

ServerCore::ServerCore(ServerOptions options)
    : options_(std::move(options)), path_(absolute_or_same(options_.path)) {
  if (options_.video.context != nullptr) context_use_.emplace(options_.video.context);
  video_.emplace(options_.path, options_.video);
}

void ServerCore::start() {
  start_helper_thread("cudaipc-serve", [self = shared_from_this()] { self->run(); });
}

void ServerCore::run() {
  for (bool more = true; more && !closed_;) {
    if (feeder_) feeder_->wait();
    if (!run_helper_step([&] { more = step(); })) return;
  }
  run_helper_step([this] { let_go(); });
}

bool ServerCore::step() {
  try {
    if (!feeder_) {
      if (const TrackRef track = video_->track(Clock::now() + time_limits::kServerStep))
        open(track);
      return true;
    }
    if (feeder_->step()) return true;
    reach(Stage::Complete);
  } catch (...) {
    fail(current_error());
  }
  return false;
}

void ServerCore::open(const TrackRef& track) {
  const TrackInfo& info = track->info();
  check_file(options_, info);
  const std::shared_ptr<DecoderPool> decoders = video_->pool();
  make_plan(track, *decoders);
  check_budget(options_, plan_, info);

  PublisherOptions publishing;
  publishing.address = options_.address;
  publishing.transport = plan_.transport;
  publishing.gpu = decoders->gpu();
  publishing.perms = options_.perms;
  publishing.max_clients = options_.max_clients;
  publishing.history = history_for(options_, plan_);
  publishing.memory_budget = plan_.memory_budget;
  publishing.on_warning = [warnings = warnings_](const std::string& text) { warnings->add(text); };
  {
    const Lock lock(mutex_);
    if (closed_) return;
    publisher_ = std::make_unique<Publisher>(std::move(publishing));
    const auto make = options_.on_demand ? make_on_demand_feeder : make_whole_feeder;
    feeder_ = make({options_, plan_, decoders, *publisher_, *warnings_});
  }
  // Hashing takes as long as decoding hundreds of frames, so the decoders have been started first.
  publisher_->set_content_id(content_id(*track));
  publisher_->set_format(*plan_.format);
  reach(options_.on_demand ? Stage::Complete : Stage::Listening);
}

void ServerCore::make_plan(const TrackRef& track, DecoderPool& decoders) {
  const std::shared_ptr<Gpu>& gpu = decoders.gpu();
  TransportChoice choice = choose_transport(options_.transport, gpu);
  if (!choice.fallback.empty()) warnings_->add(std::move(choice.fallback));

  ServerStatus plan;
  plan.track = track;
  plan.length = track->info().length();
  if (options_.max_frames != 0) plan.length = std::min(plan.length, options_.max_frames);
  plan.memory_budget =
      options_.memory_budget != 0 ? options_.memory_budget : default_memory_budget(gpu.get());
  plan.transport = choice.transport;
  plan.uses_nvdec = decoders.uses_nvdec(*track);
  plan.format = options_.video.frame_format(track->info(), decoders.format_of(*track));
  plan.estimated_bytes = SlotPool::budget_for(options_.on_demand ? 1 : plan.length,
                                              plan.format->layout(gpu != nullptr).size,
                                              shared_region_step(gpu != nullptr));
  const Lock lock(mutex_);
  plan_ = std::move(plan);
}

// An option adds to the id only where it changes the frames, because pickles hold ids without them.
std::string ServerCore::content_id(const VideoTrack& track) const {
  const TrackInfo& info = track.info();
  const TrackOptions& chosen = options_.video.track;
  std::string id = std::string(plan_.format->video().pixels().name) + ":" + fingerprint(path_);
  if (track.is_unreadable()) {
    throw Error(
        Errc::StreamChanged,
        info.name + " has changed while it was being opened. Serve it once it is complete.");
  }
  if (chosen.track != CUDAIPC_FIRST_TRACK && info.track != 0) {
    id += ":track=" + std::to_string(info.track);
  }
  if (options_.video.upright && is_turned(info)) id += ":upright";
  if (plan_.length < info.length()) id += ":frames=" + std::to_string(plan_.length);
  if (!chosen.colorimetry.empty()) id += ":colorimetry=" + chosen.colorimetry;
  return id;
}

void ServerCore::reach(Stage stage) {
  const Lock lock(mutex_);
  stage_ = stage;
  changed_.notify_all();
}

void ServerCore::fail(const Error& error) {
  const Lock lock(mutex_);
  if (closed_) return;
  // It is set before any reader hears of it, so that the server's own reader can ask for the cause.
  failure_ = error;
  changed_.notify_all();
  if (publisher_) publisher_->finish(error.what());
}

// The decoders go back to their pool, while the publisher goes on serving.
void ServerCore::let_go() {
  Lock lock(mutex_);
  auto feeder = std::move(feeder_);
  lock.unlock();
  feeder.reset();
  video_.reset();
  context_use_.reset();
  lock.lock();
  has_ended_ = true;
  changed_.notify_all();
}

bool ServerCore::wait_for(Stage stage, Deadline deadline) {
  Lock lock(mutex_);
  while (!failure_ && stage_ < stage && Clock::now() < deadline) {
    wait_until(changed_, lock, deadline);
  }
  if (failure_) throw Error(*failure_);
  return stage_ >= stage;
}

ServerStatus ServerCore::status() {
  const Lock lock(mutex_);
  ServerStatus status = plan_;
  if (publisher_) {
    const PublisherStats stats = publisher_->stats();
    status.readable = stats.history;
    status.bytes = stats.bytes;
  }
  return status;
}

void ServerCore::close() noexcept {
  Lock lock(mutex_);
  closed_ = true;
  if (feeder_) feeder_->wake();
  Publisher* const publisher = publisher_.get();
  lock.unlock();
  if (publisher != nullptr) publisher->close();
  if (process_is_exiting()) return;
  // The thread may be starting CUDA, and then it cleans up by itself later.
  lock.lock();
  changed_.wait_for(lock, time_limits::kCleanupWait, [this] { return has_ended_; });
}

}  // namespace cudaipc
