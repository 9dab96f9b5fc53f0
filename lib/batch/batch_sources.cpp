#include "batch/batch_sources.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace cudaipc {
namespace {

bool is_there(const Frame& frame) {
  return static_cast<bool>(frame);
}

}  // namespace

void BatchSources::Stream::open(const std::function<void()>& listener) {
  source = input.open();
  source->set_listener(listener);
}

void BatchSources::Stream::close() {
  request.reset();
  source.reset();
  is_local = false;
}

BatchSources::BatchSources(std::vector<BatchInput> inputs, std::function<void()> listener)
    : listener_(std::move(listener)) {
  for (BatchInput& input : inputs) {
    Stream& stream = streams_.emplace_back();
    stream.input = std::move(input);
    try {
      stream.open(listener_);
    } catch (const Error& error) {
      throw Error(error.code(), name_of(stream) + ": " + error.what());
    }
  }
}

bool BatchSources::all_local() const {
  return std::ranges::all_of(streams_, &Stream::is_local);
}

bool BatchSources::fetch(std::span<const uint64_t> indices, std::vector<Frame>& frames,
                         const Check& check) {
  const size_t each = indices.size() / streams_.size();
  size_t number = 0;
  try {
    // Every source is asked before any is waited for, so that their round trips overlap.
    bool complete = true;
    for (; number < streams_.size(); ++number) {
      complete &= fetch_from(streams_[number], indices.subspan(number * each, each),
                             std::span(frames).subspan(number * each, each));
    }
    if (!complete) return false;
    for (size_t position = 0; position < frames.size(); ++position) {
      number = position / each;
      check(frames[position], frames[0]);
    }
    return true;
  } catch (const Error& error) {
    for (Stream& stream : streams_) stream.request.reset();
    throw Error(error.code(), name_of(streams_[number]) + ": " + error.what());
  } catch (...) {
    for (Stream& stream : streams_) stream.request.reset();
    throw;
  }
}

bool BatchSources::fetch_from(Stream& stream, std::span<const uint64_t> indices,
                              std::span<Frame> frames) {
  if (std::ranges::all_of(frames, is_there)) return true;
  std::optional<Error> frame_error;
  try {
    if (!stream.source) stream.open(listener_);
    if (!stream.request) stream.request = stream.source->request(indices);
    for (size_t position = 0; position < frames.size() && !frame_error; ++position) {
      auto result = frames[position] ? std::nullopt : stream.request->take(position);
      if (!result) continue;
      if (auto* frame = std::get_if<Frame>(&*result)) {
        frames[position] = std::move(*frame);
        stream.is_local = stream.is_local || stream.source->keeps_every_frame();
      } else {
        frame_error = std::get<Error>(std::move(*result));
      }
    }
  } catch (const Error& error) {
    CUDAIPC_LOG(Batch, Info,
                name_of(stream) + " is opened again for the next batch. " + error.what());
    stream.close();
    throw Error(error.code(), error.what() + close_failed_sources());
  }
  if (frame_error) throw Error(*frame_error);
  if (!std::ranges::all_of(frames, is_there)) return false;
  stream.request.reset();
  return true;
}

// Producers that restart together then cost one batch, not one each. Returns words that name them.
std::string BatchSources::close_failed_sources() {
  std::string names;
  for (Stream& stream : streams_) {
    try {
      if (stream.source) stream.source->range();
    } catch (const Error& error) {
      CUDAIPC_LOG(Batch, Info,
                  name_of(stream) + " is opened again for the next batch. " + error.what());
      stream.close();
      names += " " + name_of(stream) + " has failed too.";
    }
  }
  return names;
}

std::string BatchSources::name_of(const Stream& stream) const {
  return "Stream " + std::to_string(&stream - streams_.data()) + " (" +
         printable(stream.input.name) + ")";
}

}  // namespace cudaipc
