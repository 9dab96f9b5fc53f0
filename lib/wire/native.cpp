#include "wire/native.hpp"

#include <cmath>

#include "base/limits.hpp"

namespace cudaipc {

// The codec finds these overloads by its own namespace.
using namespace wire;

// The order of each message's fields on the wire.

void fields(auto& io, Is<Hello> auto& m) {
  io(m.version, m.features, m.delivery, m.buffer_size, m.max_held, m.min_interval, m.wants_events,
     m.program);
}
void fields(auto& io, Is<Welcome> auto& m) {
  io(m.version, m.features, m.record_bytes, m.release_slots, m.history);
}
void fields(auto& io, auto& m)
  requires requires { m.value; }
{
  io(m.value);
}
void fields(auto& io, Is<FetchMany> auto& m) {
  io(m.indices);
}
void fields(auto& io, Is<FetchFailed> auto& m) {
  io(m.index, m.text);
}
void fields(auto& io, Is<Locate> auto& m) {
  io(m.id, m.clock_time);
}
void fields(auto& io, auto& m)
  requires requires { m.span; }
{
  io(m.id, m.span.first, m.span.stop);
}
void fields(auto& io, Is<Format> auto& m) {
  io(m.caps);
}
void fields(auto& io, Is<Region> auto& m) {
  io(m.id, m.size, m.legacy);
}
void fields(auto& io, Is<Event> auto& m) {
  io(m.type, m.sticky_key, m.text);
}
void fields(auto& io, Is<Metas> auto& m) {
  io(m.bytes);
}
void fields(auto& io, Is<End> auto& m) {
  io(m.reason, m.offered, m.next_index, m.text);
}
void fields(auto& io, Is<Progress> auto& m) {
  io(m.first, m.count, m.finished);
}
void fields(auto& io, Is<FramePlace> auto& m) {
  io(m.messages_before, m.sequence, m.region, m.offset, m.layout.size, m.layout.offset,
     m.layout.stride, m.metas_apart);
}
void fields_before_metas(auto& io, Is<FrameInfo> auto& m) {
  io(m.index, m.clock_time, m.pts, m.dts, m.duration, m.offset, m.offset_end, m.flags);
}
void source_if_any(ByteWriter& writer, const FrameId& source) {
  if (source) writer(source.stream, source.index);
}
void source_if_any(ByteReader& reader, FrameId& source) {
  if (reader.rest().size() >= sizeof source) reader(source.stream, source.index);
}
void fields(auto& io, Is<FrameRecord> auto& m) {
  io(m.place);
  fields_before_metas(io, m.info);
  io(m.info.metas);
  source_if_any(io, m.info.source);
}
void fields(auto& io, Is<Stored> auto& m) {
  io(m.loan, m.record);
}
void fields(auto& io, Is<ConsumerStats> auto& m) {
  io(m.pid, m.program, m.stock, m.delivery, m.sent, m.dropped, m.queued, m.held, m.imports);
}
void fields(auto& io, Is<PublisherStats> auto& m) {
  io(m.transport, m.caps, m.finished, m.published, m.sent, m.dropped, m.copied, m.evicted,
     m.regions, m.bytes, m.history, m.consumers);
  if constexpr (requires { io.rest(); }) {
    if (io.rest().size() >= sizeof(Activity)) m.activity.emplace();
  }
  if (m.activity) io(m.activity->frame_age, m.activity->rate);
}

}  // namespace cudaipc

namespace cudaipc::wire {
namespace {

void check_limit(uint64_t amount, uint64_t limit, const char* what) {
  if (amount <= limit) return;
  throw_malformed(std::string(what) + " is " + std::to_string(amount) + ", past the limit of " +
                  std::to_string(limit));
}

void check(const auto& /*has no limits*/) {}

void check(const Hello& hello) {
  if (hello.version == 0 || hello.version > kVersion)
    throw_malformed("it asks for an unknown version");
  if (hello.delivery > Delivery::Store) throw_malformed("it asks for an unknown delivery");
  if (hello.buffer_size == 0) throw_malformed("its buffer-size is 0");
  check_limit(hello.buffer_size, limits::kBufferSize, "buffer-size");
  check_limit(hello.max_held, limits::kMaxHeld, "max-held");
  check_limit(hello.program.size(), limits::kProgramBytes, "the size of its name");
}

void check(const FetchMany& fetch) {
  check_limit(fetch.indices.size(), limits::kFetches, "the number of frames in a request");
}
void check(const FetchFailed& failed) {
  check_limit(failed.text.size(), limits::kTextBytes, "the size of a reason");
}
void check(const Span& answer) {
  if (answer.span.stop < answer.span.first)
    throw_malformed("a span of frames ends before it begins");
}
void check(const PublisherStats& report) {
  if (report.activity && !(std::isfinite(report.activity->rate) && report.activity->rate >= 0)) {
    throw_malformed("its rate is not a number of frames a second");
  }
}
void check(const Format& format) {
  check_limit(format.caps.size(), limits::kCapsBytes, "the size of the caps");
}

void check(const Region& region) {
  if (region.size == 0) throw_malformed("a region is empty");
  check_limit(region.size, limits::kRegionBytes, "the size of a region");
}

void check(const Event& event) {
  check_limit(event.sticky_key.size(), limits::kTextBytes, "the size of an event's key");
  check_limit(event.text.size(), limits::kEventBytes, "the size of an event");
}

void check(const Metas& metas) {
  check_limit(metas.bytes.size(), limits::kMetaBytes, "the size of a frame's metas");
}

void check(const End& end) {
  check_limit(end.text.size(), limits::kTextBytes, "the size of a reason");
}

void check(const Stored& stored) {
  check_limit(stored.record.info.metas.size(), limits::kMetaBytes, "the size of a frame's metas");
}

Bytes encode_as(Type type, const auto& body) {
  Bytes payload;
  ByteWriter{payload}(body);
  return frame_message(type, payload);
}

}  // namespace

template <typename Body>
Bytes encode(const Body& body) {
  return encode_as(Body::kType, body);
}

Bytes encode(const Event& event) {
  return encode_as(Type::Event, event);
}

Bytes encode(const PublisherStats& report) {
  return encode_as(Type::Report, report);
}

template <typename Body>
Body decode(std::span<const std::byte> payload) {
  Body body;
  ByteReader{payload}(body);
  check(body);
  return body;
}

void encode_record(const FramePlace& place, const FrameInfo& info, const Bytes& metas, Bytes& out) {
  out.clear();
  ByteWriter writer(out);
  writer(place);
  fields_before_metas(writer, info);
  if (place.metas_apart) {
    writer(uint32_t{0});
  } else {
    writer(metas);
  }
  source_if_any(writer, info.source);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define CUDAIPC_DECODER(Body) template Body decode<Body>(std::span<const std::byte>)
#define CUDAIPC_CODEC(Body)                 \
  template Bytes encode<Body>(const Body&); \
  CUDAIPC_DECODER(Body)
// NOLINTEND(bugprone-macro-parentheses)

CUDAIPC_CODEC(Hello);
CUDAIPC_CODEC(Welcome);
CUDAIPC_CODEC(Retire);
CUDAIPC_CODEC(Unmapped);
CUDAIPC_CODEC(Await);
CUDAIPC_CODEC(Fetch);
CUDAIPC_CODEC(FetchMany);
CUDAIPC_CODEC(FetchFailed);
CUDAIPC_CODEC(Locate);
CUDAIPC_CODEC(Pin);
CUDAIPC_CODEC(Unpin);
CUDAIPC_CODEC(FetchPinned);
CUDAIPC_CODEC(Span);
CUDAIPC_CODEC(Release);
CUDAIPC_CODEC(Format);
CUDAIPC_CODEC(Region);
CUDAIPC_CODEC(Metas);
CUDAIPC_CODEC(End);
CUDAIPC_CODEC(Progress);
CUDAIPC_CODEC(Stored);
CUDAIPC_DECODER(Event);
CUDAIPC_DECODER(FrameRecord);
CUDAIPC_DECODER(PublisherStats);

}  // namespace cudaipc::wire
