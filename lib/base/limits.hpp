#pragma once

#include <cstddef>
#include <cstdint>

// What a peer may send. docs/operate/guarantees.md lists the same figures.
namespace cudaipc::limits {

inline constexpr size_t kMessageBytes = size_t{2} << 20;
inline constexpr size_t kCapsBytes = size_t{64} << 10;
inline constexpr size_t kMetaBytes = size_t{1} << 20;  // All of one frame's metas.
inline constexpr size_t kEventBytes = size_t{1} << 20;
inline constexpr size_t kTextBytes = 4096;  // A key or a reason.
inline constexpr size_t kProgramBytes = 64;
inline constexpr unsigned kTextNesting = 32;   // Brackets within caps, events and metas.
inline constexpr uint32_t kDimension = 32768;  // Width and height.
inline constexpr uint32_t kTensorRank = 8;
inline constexpr uint64_t kFrameBytes = uint64_t{1} << 30;
inline constexpr uint64_t kRegionBytes = uint64_t{16} << 30;
inline constexpr size_t kRegions = 4096;  // Known to one connection at a time.
inline constexpr size_t kUnclaimedFds = 4;
inline constexpr uint32_t kClients = 8192;
inline constexpr uint32_t kBufferSize = 65536;
inline constexpr uint32_t kMaxHeld = 4096;
inline constexpr size_t kFetches =
    4096;  // In one message, and unanswered beyond the history's size.
inline constexpr uint32_t kStockHeld = 256;  // A stock source cannot be told a limit.
inline constexpr size_t kStickyEvents = 64;
inline constexpr size_t kPins = 256;             // Of one reader at a time.
inline constexpr uint64_t kHistoriesInAPin = 2;  // A pin's length, as a multiple of the history.
inline constexpr size_t kBacklogBytes = size_t{16} << 20;  // Events that a consumer has not read.

// What a caller may ask of a transform. Each of its pictures is held to kFrameBytes.
inline constexpr size_t kTransformRows = 65535;
inline constexpr uint64_t kBatchBytes = uint64_t{16} << 30;
inline constexpr uint32_t kTransformThreads = 1024;
inline constexpr size_t kLiveCameras = 1024;

// What a video file may hold, and what reading files may take.
inline constexpr size_t kVideoFrames = size_t{1} << 24;
inline constexpr int64_t kVideoPixels = int64_t{1} << 27;
inline constexpr size_t kVideoHeaderBytes = size_t{64} << 20;  // All its parameter sets.
inline constexpr size_t kIndexCacheBytes = size_t{256} << 20;
// An epoch reads each file once, so a data set would fill the cache in each worker for nothing.
inline constexpr size_t kIndexCacheTracks = 1024;
inline constexpr uint64_t kDecoderPoolBytes = uint64_t{2} << 30;  // On NVDEC, and on the CPU.
inline constexpr size_t kBatchesInFlight = 4096;

// Loans beyond max-held, for frames that are being copied or that the GPU still reads.
inline constexpr uint32_t kSpareLoans = 4;

}  // namespace cudaipc::limits
