#include "schedule/run.hpp"

#include <algorithm>
#include <optional>
#include <ranges>

#include "base/process.hpp"
#include "cuda/driver.hpp"

namespace cudaipc::decode {

void Run::add(uint32_t packet, WantedFrame frame, std::weak_ptr<PictureSink> sink) {
  wanted_[packet].push_back({frame, std::move(sink)});
}

void Run::merge(Run&& other) {
  for (auto& [packet, deliveries] : other.wanted_) {
    std::ranges::move(deliveries, std::back_inserter(wanted_[packet]));
  }
  other.wanted_.clear();
  is_continued = other.is_continued;
}

bool Run::is_wanted() {
  if (process_is_exiting()) return false;
  // Only the end decides how far to decode, and looking at all would take quadratic time.
  while (!wanted_.empty() &&
         std::ranges::all_of(wanted_.rbegin()->second,
                             [](const Delivery& each) { return each.sink.expired(); })) {
    wanted_.erase(std::prev(wanted_.end()));
  }
  return !wanted_.empty();
}

std::vector<uint32_t> Run::packets() const {
  const auto numbers = std::views::keys(wanted_);
  return {numbers.begin(), numbers.end()};
}

void Run::deliver(uint32_t packet, const FormatRef& format, const Picture& picture,
                  CUstream stream) {
  const auto deliveries = wanted_.extract(packet);
  if (deliveries.empty()) return;
  for (const auto& [frame, weak_sink] : deliveries.mapped()) {
    const std::shared_ptr<PictureSink> sink = weak_sink.lock();
    if (!sink) continue;
    std::optional<Error> failure;
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (...) {
        if (!failure) failure = current_error();
      }
    };
    attempt([&] { sink->write(frame.tag, format, picture, stream); });
    // A write that failed may have queued a part of its work.
    if (picture.on_gpu) {
      attempt([&] { check_cuda(driver().cuStreamSynchronize(stream), "cuStreamSynchronize"); });
    }
    sink->finish(frame.tag, failure ? &*failure : nullptr);
  }
}

void Run::fail(uint32_t packet, const std::string& reason) {
  const auto deliveries = wanted_.extract(packet);
  if (deliveries.empty()) return;
  const std::string& name =
      track_->file.is_folder ? track_->pictures[packet].name : track_->description.name;
  const std::string rest = (track_->file.is_folder ? ", " + name + "," : " of " + name) +
                           " cannot be decoded. " + reason;
  for (const auto& [frame, weak_sink] : deliveries.mapped()) {
    const Error error(Errc::FrameFailed, "Frame " + std::to_string(frame.index) + rest);
    if (const auto sink = weak_sink.lock()) sink->finish(frame.tag, &error);
  }
}

void Run::fail_all(const Error& error) {
  for (const auto& [packet, deliveries] : std::exchange(wanted_, {})) {
    for (const auto& [frame, weak_sink] : deliveries) {
      if (const auto sink = weak_sink.lock()) sink->finish(frame.tag, &error);
    }
  }
}

}  // namespace cudaipc::decode
