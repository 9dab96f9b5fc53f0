#pragma once

#include <string>

#include "format/video_format.hpp"
#include "wire/framing.hpp"
#include "wire/greeting.hpp"

// The messages of the native protocol; docs/contribute/protocol.md says when each is sent. A
// message may grow at its end, so a decoder ignores what follows the fields that it knows.
namespace cudaipc::wire {

// A live consumer's comes with the fd of its doorbell.
struct Hello {
  static constexpr Type kType = Type::Hello;
  uint32_t version = kVersion;
  uint64_t features = 0;
  Delivery delivery = Delivery::Latest;
  uint32_t buffer_size = 1;
  uint32_t max_held = 1;
  uint64_t min_interval = 0;  // Nanoseconds between frames; 0 = all.
  bool wants_events = false;
  std::string program;
};

// A live consumer's comes with the fd of its queue.
struct Welcome {
  static constexpr Type kType = Type::Welcome;
  uint32_t version = kVersion;
  uint64_t features = 0;
  uint32_t record_bytes = 0;
  uint32_t release_slots = 0;
  int64_t history = 0;
};

// The messages that carry one number.
template <Type kWhich>
struct Number {
  static constexpr Type kType = kWhich;
  uint64_t value = 0;
};
using Retire = Number<Type::Retire>;      // A region.
using Unmapped = Number<Type::Unmapped>;  // A region.
using Await = Number<Type::Await>;        // The number of frames that the consumer knows of.
using Fetch = Number<Type::Fetch>;        // A frame's index.
using Release = Number<Type::Release>;    // A loan.

// It is answered as a Fetch of each index in turn would be.
struct FetchMany {
  static constexpr Type kType = Type::FetchMany;
  std::vector<uint64_t> indices;
};

// The answer for a frame that lies within the range but could not be made.
struct FetchFailed {
  static constexpr Type kType = Type::FetchFailed;
  uint64_t index = 0;
  std::string text;
};

// Asks for the kept frames from the one that was current at `clock_time` on, or with 0 for all.
struct Locate {
  static constexpr Type kType = Type::Locate;
  uint64_t id = 0;
  uint64_t clock_time = 0;
};

// Has the producer keep frames for this reader, even once they have left the history.
struct Pin {
  static constexpr Type kType = Type::Pin;
  uint64_t id = 0;
  IndexSpan span;  // A stop of kNone means after the newest frame.
};

using Unpin = Number<Type::Unpin>;              // A Pin's id.
using FetchPinned = Number<Type::FetchPinned>;  // The index of a frame that only a pin keeps.

// The answer to the Locate or the Pin of that id.
struct Span {
  static constexpr Type kType = Type::Span;
  uint64_t id = 0;
  IndexSpan span;
};

// Where frames are never rewritten, an answer also describes others of its block of this many.
inline constexpr uint64_t kNeighbourBlock = 256;

struct Format {
  static constexpr Type kType = Type::Format;
  std::string caps;
};

// Comes with an fd, unless the transport is legacy.
struct Region {
  static constexpr Type kType = Type::Region;
  uint64_t id = 0;
  uint64_t size = 0;
  LegacyHandle legacy{};
};

// The metas of a frame, where they are too large for the queue.
struct Metas {
  static constexpr Type kType = Type::Metas;
  Bytes bytes;
};

enum class EndReason : uint8_t {
  Finished = 0,  // The stream's end. It may resume.
  Stopped = 1,
  Failed = 2,
  Evicted = 3,
  Violation = 4,
  Refused = 5,
  Denied = 6,
};

struct End {
  static constexpr Type kType = Type::End;
  EndReason reason = EndReason::Finished;
  uint64_t offered = 0;     // The sequence number that the next frame would have had.
  uint64_t next_index = 0;  // And its index.
  std::string text;
};

struct Progress {
  static constexpr Type kType = Type::Progress;
  uint64_t first = 0;  // The oldest index that is still kept.
  uint64_t count = 0;
  bool finished = false;
};

// Says where a frame lies. A live frame's is written to the queue, and not to the socket.
struct FramePlace {
  uint64_t messages_before = 0;  // Socket messages since Welcome that apply before this frame.
  uint64_t sequence = 0;         // Counts the frames meant for this consumer.
  uint64_t region = 0;           // 0 for an empty frame.
  uint64_t offset = 0;
  Layout layout;
  bool metas_apart = false;
};

struct FrameRecord {
  FramePlace place;
  FrameInfo info;
};

struct Stored {
  static constexpr Type kType = Type::Stored;
  uint64_t loan = 0;  // 0 for a frame that is never rewritten.
  FrameRecord record;
};

template <typename Body>
Bytes encode(const Body& body);
Bytes encode(const Event& event);
Bytes encode(const PublisherStats& report);

// These throw Errc::Protocol for a malformed message, or one past a limit.
template <typename Body>
Body decode(std::span<const std::byte> payload);

// Replaces what `out` holds. `metas` stand for those of `info`, and are left out with
// place.metas_apart.
void encode_record(const FramePlace& place, const FrameInfo& info, const Bytes& metas, Bytes& out);

}  // namespace cudaipc::wire
