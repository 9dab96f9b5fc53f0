#include "session/producer/publisher.hpp"

#include "base/limits.hpp"
#include "capi/boundary.hpp"
#include "capi/frame.hpp"
#include "capi/metas.hpp"
#include "capi/stream_description.hpp"
#include "cuda/driver.hpp"
#include "memory/pixel_copier.hpp"

using namespace cudaipc;
using namespace cudaipc::capi;

// The caller's handle of a publisher, which any thread may use.
struct cudaipc_publisher {
  cudaipc_publisher(PublisherOptions options, FormatRef format, cudaipc_context context,
                    std::shared_ptr<Warnings> shared_warnings)
      : warnings(std::move(shared_warnings)),
        session(std::move(options)),
        description(std::make_shared<Description>(std::move(format))),
        layout(session.layout_for(*description->format)),
        info(description->info(layout, session.gpu().get())),
        // Other frames may have metas of a picture of any size.
        meta_encoder(description->format->is_video()
                         ? PictureSize{info.width, info.height}
                         : PictureSize{limits::kDimension, limits::kDimension}),
        copier(session.gpu(), context, *warnings) {
    info.stream = session.stream_id();
  }

  [[nodiscard]] const StreamFormat& format() const { return *description->format; }

  ProcessStamp stamp;
  std::shared_ptr<Warnings> warnings;  // The session may warn after it has closed.
  Publisher session;
  std::shared_ptr<const Description> description;
  Layout layout;
  cudaipc_frame_info info;
  FrameMaker frames;
  MetaEncoder meta_encoder;
  std::atomic<bool> finished{false};

  DeadlineMutex publishing;  // Guards the rest.
  PixelCopier copier;
  unsigned awaited_clients = 0;
};

namespace {

void choose_memory(const cudaipc_publisher_options& given, PublisherOptions& options,
                   Warnings& warnings) {
  const std::optional<Transport> wanted = wanted_transport(given.ipc_mode);
  require(given.cuda_device_id >= -1, "cuda_device_id must be a GPU's ordinal, or -1");
  if (wanted == Transport::Host || std::string_view(given.format) == CUDAIPC_FORMAT_EMPTY) return;
  const bool names_gpu = given.cuda_context != nullptr || given.cuda_device_id >= 0;
  if (names_gpu || why_no_gpu().empty()) {
    options.gpu = choose_gpu(given.cuda_context, given.cuda_device_id, 0);
  }
  TransportChoice choice = choose_transport(wanted, options.gpu);
  options.transport = choice.transport;
  if (!choice.fallback.empty()) warnings.add(std::move(choice.fallback));
}

OutgoingFrame outgoing(cudaipc_publisher& self, const cudaipc_publish_options* options) {
  const auto given = with_defaults(CUDAIPC_PUBLISH_OPTIONS_INIT, options);
  OutgoingFrame frame;
  frame.layout = self.layout;
  frame.info.clock_time = given.clock_time;
  frame.info.pts = given.pts;
  frame.info.dts = given.dts;
  frame.info.duration = given.duration;
  frame.info.offset = given.offset;
  frame.info.flags = given.flags;
  frame.info.source = {given.source.stream, given.source.index};
  require(!frame.info.source || given.source.index != CUDAIPC_NONE,
          "The source has not been published, so no result can be of it: publish it first");
  if (given.rows != CUDAIPC_NONE) frame.layout.size = bytes_of_rows(self.format(), given.rows);
  frame.info.metas = encode_metas(given, self.meta_encoder);
  return frame;
}

cudaipc_status wait_for_consumers(cudaipc_publisher& self, const DeadlineMutex::Lock& lock,
                                  Deadline deadline) {
  // A store that has seen the end would never learn of a later frame.
  if (self.finished) throw Error(Errc::Closed, "The stream is finished: open a new publisher");
  if (!lock) return report(CUDAIPC_TIMED_OUT, "Another thread is still publishing");
  if (self.awaited_clients != 0 &&
      self.session.wait_for_clients(self.awaited_clients, deadline) != Wait::Done) {
    return report(CUDAIPC_TIMED_OUT, "Fewer consumers than wait_for_clients have joined");
  }
  self.awaited_clients = 0;
  if (self.session.wait_for_room(deadline) != Wait::Done) {
    return report(CUDAIPC_TIMED_OUT,
                  "A lossless consumer has no room for another frame yet, or the GPU is still "
                  "writing earlier ones");
  }
  return CUDAIPC_OK;
}

cudaipc_status report_full_budget() {
  return report(
      CUDAIPC_TIMED_OUT,
      "The memory budget is full, or file descriptors have run out, until a frame is released");
}

// `copy` is given the new frame's memory, unless it has no bytes.
template <typename Copy>
cudaipc_status publish_copy(cudaipc_publisher& self, OutgoingFrame next, int64_t timeout_ms,
                            const Copy& copy) {
  const Deadline deadline = deadline_of(timeout_ms);
  const DeadlineMutex::Lock lock(self.publishing, deadline);
  if (const auto status = wait_for_consumers(self, lock, deadline)) return status;

  if (!self.format().is_empty()) {
    next.slot = self.session.acquire(self.layout.size, deadline);
    if (!next.slot) return report_full_budget();
    if (next.layout.size > 0) copy(next.slot->data());
    next.copied = true;
  }
  self.session.publish(std::move(next));
  return CUDAIPC_OK;
}

}  // namespace

cudaipc_status cudaipc_publisher_open(const char* address, const cudaipc_publisher_options* options,
                                      cudaipc_publisher** publisher) {
  return guarded([&] {
    auto& result = result_at(publisher);
    require(address != nullptr, "The address is NULL");
    const auto given = with_defaults(CUDAIPC_PUBLISHER_OPTIONS_INIT, options);
    auto format = std::make_shared<const StreamFormat>(format_from(given));
    require(given.perms <= 0777, "perms must be a file mode, such as octal 660");
    require(given.wait_for_clients <= given.max_clients,
            "wait_for_clients could never be met: raise max_clients");
    require(given.max_stall_ms >= -1, "max_stall_ms must be a time, or -1 for ever");
    require(given.history >= -1, "history must be a number of frames, or -1 for all");

    auto warnings = std::make_shared<Warnings>();
    PublisherOptions session;
    session.address = address;
    session.perms = given.perms;
    session.max_clients = given.max_clients;
    session.max_stall_ms = given.max_stall_ms;
    session.history = given.history;
    session.memory_budget = given.memory_budget;
    if (given.content_id != nullptr) session.content_id = given.content_id;
    session.on_warning = [warnings](const std::string& text) { warnings->add(text); };
    choose_memory(given, session, *warnings);

    auto self = std::make_unique<cudaipc_publisher>(std::move(session), format, given.cuda_context,
                                                    warnings);
    self->awaited_clients = given.wait_for_clients;
    try {
      self->session.set_format(*format);
      if (given.expected_frames != 0) self->session.expect_frames(given.expected_frames);
    } catch (const Error& error) {
      self->session.close(error.what());
      throw;
    }
    result = self.release();
    return CUDAIPC_OK;
  });
}

const cudaipc_frame_info* cudaipc_publisher_get_info(const cudaipc_publisher* publisher) {
  return publisher != nullptr ? &publisher->info : nullptr;
}

cudaipc_status cudaipc_publisher_acquire(cudaipc_publisher* publisher, int64_t timeout_ms,
                                         cudaipc_frame** frame) {
  return guarded([&] {
    auto& result = result_at(frame);
    auto& self = usable(publisher);
    require(!self.format().is_empty(),
            "The stream's frames are empty, so there is nothing to acquire: publish with no frame");
    auto slot = self.session.acquire(self.layout.size, deadline_of(timeout_ms));
    if (!slot) return report_full_budget();
    result = self.frames.blank(self.description, std::move(slot), self.layout).release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_publisher_publish(cudaipc_publisher* publisher, cudaipc_frame* frame,
                                         const cudaipc_publish_options* options,
                                         cudaipc_stream stream, int64_t timeout_ms) {
  return guarded([&] {
    auto& self = usable(publisher);
    require(usable(frame).slot && self.session.owns(*frame->slot),
            "The frame was not acquired from this publisher: publish a copy of it");
    require(frame->info.writable != 0, "The frame has been published already: acquire another");
    OutgoingFrame next = outgoing(self, options);
    const Deadline deadline = deadline_of(timeout_ms);
    const DeadlineMutex::Lock lock(self.publishing, deadline);
    if (const auto status = wait_for_consumers(self, lock, deadline)) return status;

    frame->work.add(stream);
    next.written = frame->work.take_fence();
    next.slot = frame->slot;
    frame->info.writable = 0;
    frame->info.source = {next.info.source.stream, next.info.source.index};
    frame->info.index = self.session.publish(std::move(next));
    frame->info.stream = self.info.stream;
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_publisher_publish_copy(cudaipc_publisher* publisher,
                                              const cudaipc_pixels* planes, size_t plane_count,
                                              const cudaipc_publish_options* options,
                                              cudaipc_stream stream, int64_t timeout_ms) {
  return guarded([&] {
    auto& self = usable(publisher);
    require(!self.format().is_tensor(), "Give a tensor to cudaipc_publisher_publish_tensor()");
    require((planes != nullptr || plane_count == 0) && plane_count == self.info.plane_count,
            "Give as many planes as the publisher's format has");
    for (const cudaipc_pixels& plane : std::span(planes, plane_count)) {
      require(plane.data != nullptr && plane.device >= CUDAIPC_HOST,
              "Each plane needs an address, and a GPU's ordinal or CUDAIPC_HOST");
    }
    return publish_copy(self, outgoing(self, options), timeout_ms, [&](std::byte* memory) {
      for (unsigned index = 0; index < plane_count; ++index) {
        cudaipc_plane to = self.info.planes[index];
        to.data = memory + self.layout.offset.at(index);
        self.copier.copy(planes[index], to, stream);
      }
    });
  });
}

cudaipc_status cudaipc_publisher_publish_tensor(cudaipc_publisher* publisher,
                                                const cudaipc_tensor* tensor,
                                                const cudaipc_publish_options* options,
                                                cudaipc_stream stream, int64_t timeout_ms) {
  return guarded([&] {
    auto& self = usable(publisher);
    require(tensor != nullptr, "The tensor is NULL");
    require(with_defaults(CUDAIPC_PUBLISH_OPTIONS_INIT, options).rows == CUDAIPC_NONE,
            "rows is only for an acquired frame: slice the tensor instead");
    OutgoingFrame next = outgoing(self, options);
    next.layout.size = bytes_of_tensor(self.format(), *tensor);
    return publish_copy(self, std::move(next), timeout_ms,
                        [&](std::byte* memory) { self.copier.copy(*tensor, memory, stream); });
  });
}

cudaipc_status cudaipc_publisher_finish(cudaipc_publisher* publisher, int64_t timeout_ms) {
  return guarded([&] {
    auto& self = usable(publisher);
    const Deadline deadline = deadline_of(timeout_ms);
    // First, so that a thread that publishes in a loop gives up its turn for good.
    self.finished = true;
    if (const DeadlineMutex::Lock lock(self.publishing, deadline); lock) {
      self.session.finish();
      if (self.session.wait_until_delivered(deadline) == Wait::Done) return CUDAIPC_OK;
    }
    return report(
        CUDAIPC_TIMED_OUT,
        "A lossless consumer has not taken every frame yet, or the GPU is still writing one");
  });
}

cudaipc_status cudaipc_publisher_get_stats(cudaipc_publisher* publisher,
                                           cudaipc_publisher_stats* stats) {
  return guarded([&] {
    const PublisherStats now = usable(publisher).session.stats();
    write_stats({.struct_size = 0,
                 .ipc_mode = static_cast<cudaipc_ipc_mode>(now.transport),
                 .num_clients = publisher->session.clients(),
                 .published = now.published,
                 .sent = now.sent,
                 .dropped = now.dropped,
                 .copied = now.copied,
                 .evicted = now.evicted,
                 .history = now.history,
                 .regions = now.regions,
                 .bytes = now.bytes,
                 .frame_age = now.activity ? now.activity->frame_age : kNone},
                stats);
    return CUDAIPC_OK;
  });
}

const char* cudaipc_publisher_take_warning(cudaipc_publisher* publisher) {
  if (publisher == nullptr || publisher->stamp.inherited()) return nullptr;
  return take_warning(*publisher->warnings);
}

void cudaipc_publisher_close(cudaipc_publisher* publisher, const char* failure) {
  if (publisher == nullptr || publisher->stamp.inherited()) return;
  if (failure != nullptr) publisher->session.close(*failure != '\0' ? failure : "no reason given");
  publisher->session.close();
  delete publisher;
}
