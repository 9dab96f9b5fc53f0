#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/export.hpp"
#include "base/time.hpp"
#include "cuda/gpu.hpp"
#include "cudaipc.h"
#include "format/stream_format.hpp"
#include "memory/picture.hpp"

// The interface of decode/, which is a library of its own so that nothing else needs FFmpeg.
namespace cudaipc {

struct TrackOptions {
  int track = CUDAIPC_DEFAULT_TRACK;
  std::string colorimetry;   // Empty for what the file states.
  std::string pixel_format;  // Empty for the decoder's own.
  std::string alpha_format;  // If set, it takes that place for pictures with an alpha channel.

  auto operator<=>(const TrackOptions&) const = default;
};

// Times are nanoseconds.
struct TrackInfo {
  std::string name;  // The path for messages, in quotes.
  std::string container;
  std::string codec;
  int track = 0;
  int rotation = 0;  // A picture is upright when turned clockwise, and then mirrored.
  bool is_mirrored = false;
  uint32_t rate_numerator = 0;
  uint32_t rate_denominator = 1;
  std::vector<uint64_t> timestamps;  // One for each frame, rising from 0.
  uint64_t duration = 0;
  FormatRef format;  // Of frame 0, as the CPU decodes it.
  bool changes_size = false;
  // A hash of the sizes and times of its files, which other processes and mounts find too.
  uint64_t version = 0;
  // The file is shorter than its own header says, as after an unfinished copy.
  bool is_truncated = false;
  std::string warning;  // Empty unless frames seem to be missing.

  [[nodiscard]] uint64_t length() const { return timestamps.size(); }
};

// Pictures that are extracted again overwrite the old ones, which leaves their folder as it was.
// The first shows that, at a cost that does not grow with the folder.
enum class FolderCheck : uint8_t { FirstPicture, EveryPicture };

// One video track of a file, indexed. It holds no descriptor. Its users and the cache own it
// together, and any thread may call it.
class VideoTrack {
 public:
  VideoTrack() = default;
  VideoTrack(const VideoTrack&) = delete;
  VideoTrack& operator=(const VideoTrack&) = delete;
  virtual ~VideoTrack() = default;

  [[nodiscard]] virtual const TrackInfo& info() const = 0;
  // Whether indexing its path again would give the same.
  [[nodiscard]] virtual bool is_current(FolderCheck check) const = 0;
  // Whether its file has changed. A folder stays readable, since each picture is checked when read.
  [[nodiscard]] virtual bool is_unreadable() const = 0;
  [[nodiscard]] virtual size_t bytes() const = 0;
  // The first later frame that is decoded from another keyframe than `index`, or else the length.
  [[nodiscard]] virtual uint64_t end_of_gop(uint64_t index) const = 0;
};

using TrackRef = std::shared_ptr<const VideoTrack>;

// Where decoded pictures go. Whoever asked for them owns it, and cancels the rest by dropping it.
// Decoder threads call it, several at once for different tags, and one of them may destroy it.
class PictureSink {
 public:
  PictureSink() = default;
  PictureSink(const PictureSink&) = delete;
  PictureSink& operator=(const PictureSink&) = delete;
  virtual ~PictureSink() = default;

  // Reads the picture, or on a GPU queues that on `stream`. It may throw.
  virtual void write(size_t tag, const FormatRef& format, const Picture& picture,
                     CUstream stream) = 0;
  // Called once for each tag: after that work has run, or with the reason that it has not.
  virtual void finish(size_t tag, const Error* error) noexcept = 0;
};

struct WantedFrame {
  uint64_t index = 0;  // It must lie within the track.
  size_t tag = 0;
};

// The decoders of one CUDA context or of the host, which all files share. Their users own them
// together, and any thread may call them.
class DecoderPool {
 public:
  DecoderPool() = default;
  DecoderPool(const DecoderPool&) = delete;
  DecoderPool& operator=(const DecoderPool&) = delete;
  virtual ~DecoderPool() = default;

  // Where the pictures lie; null for the host.
  [[nodiscard]] virtual const std::shared_ptr<Gpu>& gpu() const = 0;
  [[nodiscard]] virtual bool uses_nvdec(const VideoTrack& track) = 0;
  // The format that frame 0 will have.
  [[nodiscard]] virtual FormatRef format_of(const VideoTrack& track) = 0;
  // Returns at once. It calls the sink on this thread only if no other can be started.
  virtual void decode(const TrackRef& track, std::span<const WantedFrame> frames,
                      const std::weak_ptr<PictureSink>& sink) = 0;
};

// The library's entry points, which any thread may call.
struct DecodeLibrary {
  // Indexes a track, which takes as long as reading the file may. `path` is absolute, and `name` is
  // the path as the user gave it. Throws Errc::Closed soon after `cancelled` is set.
  TrackRef (*open_track)(const std::string& path, const std::string& name,
                         const TrackOptions& options, const std::atomic<bool>& cancelled);
  // The pool of that context, or of the host if `gpu` is null. One that `stays_warm` keeps its
  // decoders for a while after its last user has gone.
  std::shared_ptr<DecoderPool> (*pool_for)(const std::shared_ptr<Gpu>& gpu, bool stays_warm);
  // In lower-case hexadecimal. The engine itself links nothing that has it.
  std::string (*sha256)(std::string_view bytes);
};

// When a wait for the library's threads should look again. They stop at exit and answer nothing
// more, so it then throws Errc::Closed, and an exit handler can join the thread that waited.
Deadline decoding_wait_slice(Deadline deadline);

// Loads the library on first use. Throws Errc::Unavailable if it or FFmpeg is missing.
CUDAIPC_EXPORT const DecodeLibrary& decode_library();

}  // namespace cudaipc
