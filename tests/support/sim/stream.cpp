#include "stream.hpp"

#include <map>
#include <thread>
#include <utility>

#include "call.hpp"

namespace cudaipc::sim {
namespace {

struct Event {
  std::shared_ptr<Context> context;
  Marker marker;
};

struct Objects {
  std::map<CUstream, Stream> streams;
  std::map<std::pair<CUcontext, std::thread::id>, Stream> per_thread_streams;
  std::map<CUevent, Event> events;
};

Objects& objects() {
  return immortal<Objects>();
}

Stream make_stream(unsigned int flags) {
  const auto context = current_context();
  return {.context = context,
          .queue = context->add_queue((flags & CU_STREAM_NON_BLOCKING) == 0),
          .flags = flags};
}

Event& find_event(CUevent handle) {
  const auto found = objects().events.find(handle);
  require(found != objects().events.end(), CUDA_ERROR_INVALID_HANDLE, "no such event");
  return found->second;
}

// "Not ready" is an everyday answer, so it is not raised as a refusal.
CUresult query(const char* name, const std::function<bool()>& is_done) {
  bool done = false;
  const CUresult result = call(name, Needs::kContext, [&] { done = is_done(); });
  return result == CUDA_SUCCESS && !done ? CUDA_ERROR_NOT_READY : result;
}

}  // namespace

Marker Stream::submit(std::function<void()> work, const Marker& after) const {
  return context->submit(queue, std::move(work), after);
}

void Stream::wait(const Marker& marker) const {
  marker.wait();
  context->require_healthy();
}

Stream find_stream(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) {
    const auto context = current_context();
    return {.context = context, .queue = context->default_queue()};
  }
  if (handle == CU_STREAM_PER_THREAD) {
    const std::pair key(current_context()->handle(), std::this_thread::get_id());
    Stream& stream = objects().per_thread_streams[key];
    if (!stream.queue) stream = make_stream(CU_STREAM_DEFAULT);
    return stream;
  }
  const auto found = objects().streams.find(handle);
  require(found != objects().streams.end(), CUDA_ERROR_INVALID_HANDLE, "no such stream");
  return found->second;
}

void forget_streams_and_events(const Context& context) {
  const auto owned = [&](const auto& entry) { return entry.second.context.get() == &context; };
  std::erase_if(objects().streams, owned);
  std::erase_if(objects().per_thread_streams, owned);
  std::erase_if(objects().events, owned);
}

}  // namespace cudaipc::sim

using namespace cudaipc::sim;

CUresult cuStreamCreate(CUstream* handle, unsigned int flags) {
  return call(__func__, Needs::kContext, [&] {
    objects().streams[out(handle) = new_handle<CUstream>()] = make_stream(flags);
  });
}

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned int flags, int /*priority*/) {
  return cuStreamCreate(handle, flags);
}

CUresult cuStreamDestroy(CUstream handle) {
  return call(__func__, Needs::kContext, [&] {
    const auto entry = objects().streams.extract(handle);
    require(!entry.empty(), CUDA_ERROR_INVALID_HANDLE, "no such stream");
    entry.mapped().context->close_queue(entry.mapped().queue);
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return call(__func__, Needs::kInit,
              [&] { out(context) = find_stream(handle).context->handle(); });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned int* flags) {
  return call(__func__, Needs::kContext, [&] { out(flags) = find_stream(handle).flags; });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call(__func__, Needs::kContext, [&] {
    find_stream(handle);
    out(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return query(__func__, [&] { return find_stream(handle).queue->tail().reached(); });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, Needs::kContext, [&] {
    const Stream stream = find_stream(handle);
    stream.wait(stream.queue->tail());
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int /*flags*/) {
  return call(__func__, Needs::kContext,
              [&] { find_stream(stream).submit({}, find_event(event).marker); });
}

CUresult cuEventCreate(CUevent* handle, unsigned int /*flags*/) {
  return call(__func__, Needs::kContext, [&] {
    objects().events[out(handle) = new_handle<CUevent>()].context = current_context();
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return call(__func__, Needs::kContext, [&] {
    require(objects().events.erase(handle) == 1, CUDA_ERROR_INVALID_HANDLE, "no such event");
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return call(__func__, Needs::kContext, [&] {
    const Stream stream = find_stream(stream_handle);
    Event& event = find_event(handle);
    require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE,
            "the event and the stream belong to different contexts");
    event.marker = stream.submit({});
  });
}

// cuda.h declares it only from CUDA 12.5 on.
extern "C" CUresult cuCtxRecordEvent(CUcontext context, CUevent handle) {
  return call(__func__, Needs::kInit, [&] {
    Event& event = find_event(handle);
    require(event.context == find_context(context), CUDA_ERROR_INVALID_HANDLE,
            "the event belongs to another context");
    event.marker = event.context->mark_all_work();
  });
}

CUresult cuEventQuery(CUevent handle) {
  return query(__func__, [&] { return find_event(handle).marker.reached(); });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, Needs::kContext, [&] {
    const Event event = find_event(handle);
    event.marker.wait();
    event.context->require_healthy();
  });
}
