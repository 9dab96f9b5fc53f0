#include "video.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "arrays.hpp"
#include "transform.hpp"

namespace cudaipc::python {
namespace {

using namespace nb::literals;

using Video = Endpoint<cudaipc_video>;
using VideoReader = Endpoint<cudaipc_video_reader>;
using BatchDecoder = Endpoint<cudaipc_batch_decoder>;

constexpr const char* kVideoIsClosed = "The Video is closed";
constexpr double kNanoseconds = 1e9;

std::shared_ptr<cudaipc_transform> handle_of(const std::optional<Transform>& transform) {
  return transform ? transform->handle() : nullptr;
}

// Waits for the index, so that no later call does.
Video open_video(const nb::bytes& path, const VideoOptions& given) {
  const cudaipc_video_options options = video_options(given);
  cudaipc_video* opened = nullptr;
  check(without_gil(
      [&, text = path.c_str()] { return cudaipc_video_open(text, &options, &opened); }));
  Video video({opened, cudaipc_video_close}, kVideoIsClosed, nullptr);
  video.wait(std::nullopt, [](cudaipc_video* handle, int64_t timeout_ms) {
    const cudaipc_video_info* info = nullptr;
    return cudaipc_video_get_info(handle, timeout_ms, &info);
  });
  return video;
}

const cudaipc_video_info& info_of(const std::shared_ptr<cudaipc_video>& video) {
  const cudaipc_video_info* info = nullptr;
  check(cudaipc_video_get_info(video.get(), 0, &info));
  return *info;
}

nb::tuple describe(const Video& self) {
  const std::shared_ptr<cudaipc_video> held = self.handle();
  const cudaipc_video_info& info = info_of(held);
  return nb::make_tuple(info.length, info.width, info.height,
                        static_cast<double>(info.framerate_numerator) / info.framerate_denominator,
                        static_cast<double>(info.duration) / kNanoseconds, info.track,
                        info.rotation, info.mirrored != 0, lenient_text(info.container),
                        lenient_text(info.codec),
                        lenient_text(info.warning != nullptr ? info.warning : ""), info.version);
}

nb::tuple timestamps_of(const Video& self) {
  const std::shared_ptr<cudaipc_video> held = self.handle();
  const cudaipc_video_info& info = info_of(held);
  nb::list seconds;
  for (const uint64_t time : std::span(info.timestamps, info.length)) {
    seconds.append(static_cast<double>(time) / kNanoseconds);
  }
  return nb::tuple(seconds);
}

nb::tuple decoder_of(const Video& self) {
  const std::shared_ptr<cudaipc_video> held = self.handle();
  const char* decoder = nullptr;
  int device = CUDAIPC_HOST;
  check(without_gil([&] { return cudaipc_video_get_decoder(held.get(), &decoder, &device); }));
  return nb::make_tuple(decoder, device);
}

std::shared_ptr<cudaipc_video_reader> start_reader(const Video& video, const uint64_t* indices,
                                                   uint64_t first, uint64_t count) {
  cudaipc_video_reader* reader = nullptr;
  check(without_gil([&, held = video.handle()] {
    return cudaipc_video_read(held.get(), indices, first, count, &reader);
  }));
  return {reader, cudaipc_video_reader_close};
}

// cudaipc_video_get() starts again after each time-out, so it cannot be waited for in slices.
Frame get_frame(const Video& self, uint64_t index) {
  const std::shared_ptr<cudaipc_video_reader> reader = start_reader(self, nullptr, index, 1);
  auto owner = std::make_shared<FrameOwner>();
  self.wait(std::nullopt, [&](cudaipc_video*, int64_t timeout_ms) {
    return cudaipc_video_reader_get(reader.get(), timeout_ms, &owner->handle);
  });
  return Frame(std::move(owner));
}

Frame next_frame(const VideoReader& self) {
  auto owner = std::make_shared<FrameOwner>();
  self.wait(std::nullopt, [&](cudaipc_video_reader* handle, int64_t timeout_ms) {
    const cudaipc_status status = cudaipc_video_reader_get(handle, timeout_ms, &owner->handle);
    return status == CUDAIPC_END_OF_STREAM ? CUDAIPC_OK : status;
  });
  if (owner->handle == nullptr) throw nb::stop_iteration();
  return Frame(std::move(owner));
}

Batch get_batch(const Video& self, const std::vector<uint64_t>& indices,
                const std::optional<Transform>& transform) {
  cudaipc_batch_request* started = nullptr;
  check(without_gil([&, held = self.handle(), prepare = handle_of(transform)] {
    return cudaipc_video_request_batch(held.get(), indices.data(), indices.size(), prepare.get(),
                                       &started);
  }));
  return wait_for_batch(self, started);
}

BatchDecoder open_batch_decoder(const VideoOptions& given,
                                const std::optional<Transform>& transform) {
  const cudaipc_video_options options = video_options(given);
  cudaipc_batch_decoder* handle = nullptr;
  check(without_gil([&, prepare = handle_of(transform)] {
    return cudaipc_batch_decoder_open(&options, prepare.get(), &handle);
  }));
  // Its warnings are for Python's `warnings`, and not for the log.
  return {{handle, cudaipc_batch_decoder_close}, "The BatchDecoder is closed", nullptr};
}

// The caller has checked that there are `frames` indices for each path.
void submit(const BatchDecoder& self, const std::vector<nb::bytes>& paths,
            const std::vector<uint64_t>& indices, size_t frames) {
  std::vector<const char*> texts;
  texts.reserve(paths.size());
  for (const nb::bytes& path : paths) texts.push_back(path.c_str());
  check(without_gil([&, held = self.handle()] {
    return cudaipc_batch_decoder_submit(held.get(), texts.data(), texts.size(), indices.data(),
                                        frames);
  }));
}

// The fields of cudaipc_clip.
using Clip =
    std::tuple<nb::bytes, std::vector<uint64_t>, bool, std::optional<std::array<double, 4>>, bool>;

// The caller has checked that there are clips, and that all have one length.
void submit_clips(const BatchDecoder& self, const std::vector<Clip>& given) {
  std::vector<cudaipc_clip> clips;
  clips.reserve(given.size());
  for (const auto& [path, frames, has_times, crop, flip] : given) {
    clips.push_back(
        {path.c_str(), frames.data(), has_times ? 1 : 0, crop ? 1 : 0, {}, flip ? 1 : 0});
    if (crop) std::ranges::copy(*crop, clips.back().crop);
  }
  check(without_gil([&, held = self.handle(), frames = std::get<1>(given.at(0)).size()] {
    return cudaipc_batch_decoder_submit_clips(held.get(), clips.data(), clips.size(), frames);
  }));
}

std::shared_ptr<BatchOwner> wait_for_oldest(const BatchDecoder& self, Timeout timeout) {
  auto owner = std::make_shared<BatchOwner>();
  self.wait(timeout, [&](cudaipc_batch_decoder* handle, int64_t timeout_ms) {
    return cudaipc_batch_decoder_get(handle, timeout_ms, &owner->handle);
  });
  return owner;
}

Batch next_batch(const BatchDecoder& self, Timeout timeout) {
  return Batch(wait_for_oldest(self, timeout));
}

// The batch, and the position, status and text of each clip that has failed.
nb::tuple next_clips(const BatchDecoder& self, size_t count) {
  std::shared_ptr<BatchOwner> owner = wait_for_oldest(self, std::nullopt);
  nb::list failures;
  for (size_t clip = 0; clip < count; ++clip) {
    const cudaipc_status status = cudaipc_batch_get_clip_status(owner->handle, clip);
    if (status == CUDAIPC_OK) continue;
    failures.append(
        nb::make_tuple(clip, static_cast<int>(status), lenient_text(cudaipc_last_error())));
  }
  return nb::make_tuple(Batch(std::move(owner)), failures);
}

nb::str take_warning(const BatchDecoder& self) {
  const char* text =
      self.closed() ? nullptr : cudaipc_batch_decoder_take_warning(self.handle().get());
  return lenient_text(text != nullptr ? text : "");
}

}  // namespace

cudaipc_video_options video_options(const VideoOptions& given) {
  const auto& [format, device, track, upright, colorimetry, read_ahead] = given;
  cudaipc_video_options options = CUDAIPC_VIDEO_OPTIONS_INIT;
  options.format = format.c_str();
  options.device = device;
  options.track = track;
  options.upright = upright ? 1 : 0;
  options.colorimetry = colorimetry.empty() ? nullptr : colorimetry.c_str();
  options.read_ahead = read_ahead;
  return options;
}

void bind_video(nb::module_& module) {
  nb::class_<VideoReader>(module, "VideoReader", nb::is_weak_referenceable())
      .def("close", &VideoReader::close)
      .def("__iter__", [](nb::object self) { return self; })
      .def("__next__", next_frame);

  module.def("open_video", open_video);
  nb::class_<Video>(module, "Video")
      .def("close", &Video::close)
      .def("describe", describe)
      .def("timestamps", timestamps_of)
      .def("decoder", decoder_of)
      .def("get", get_frame)
      .def("batch", get_batch, "indices"_a, "transform"_a.none())
      .def("read",
           [](const Video& self, const std::vector<uint64_t>& indices) {
             return VideoReader(start_reader(self, indices.data(), 0, indices.size()),
                                kVideoIsClosed, nullptr);
           })
      .def("read_span", [](const Video& self, uint64_t first, uint64_t count) {
        return VideoReader(start_reader(self, nullptr, first, count), kVideoIsClosed, nullptr);
      });

  module.def("open_batch_decoder", open_batch_decoder, "options"_a, "transform"_a.none());
  nb::class_<BatchDecoder>(module, "BatchDecoder")
      .def_prop_ro("closed", &BatchDecoder::closed)
      .def("close", &BatchDecoder::close)
      .def("submit", submit)
      .def("submit_clips", submit_clips)
      .def("get_clips", next_clips)
      .def("get", next_batch, "timeout"_a.none())
      .def("take_warning", take_warning);
}

}  // namespace cudaipc::python
