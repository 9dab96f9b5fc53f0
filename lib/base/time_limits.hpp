#pragma once

#include <chrono>

// Every time limit and polling interval of the library, with the reason for it. The plugin's are in
// gst/cudaipc/common/element_time_limits.hpp.
namespace cudaipc::time_limits {

using namespace std::chrono_literals;

// Closing and exiting.

// How long a producer that stops waits for consumers to take or give back their last frames.
inline constexpr auto kCloseGrace = 500ms;
// Producers of one process that close within this time of each other share that wait.
inline constexpr auto kClosingTogether = 1s;
// How long closing an object waits for its memory to be freed. A busy GPU must not block a
// shutdown.
inline constexpr auto kCleanupWait = 300ms;
// How long exit() waits for helper threads, one of which may be stuck in the driver.
inline constexpr auto kHelpersAtExit = 500ms;
inline constexpr auto kHelpersAtExitPoll = 200us;
// How long exit() waits for the log to be written. Standard error may be a full pipe.
inline constexpr auto kLogFlush = 300ms;
// How long legacy memory is kept for a consumer that left with frames on loan, where its process
// cannot be watched: on an old kernel, in another PID namespace, or if it is this process.
inline constexpr auto kBlindRegionRetention = 10s;
// A stock source fails if EOS follows a frame sooner than this.
inline constexpr auto kStockEosDelay = 250ms;

// Spinning. Waking a thread takes about 50 us, which is most of the cost of a frame.

// A thread whose last wait was shorter than this spins before its next sleep.
inline constexpr auto kShortWait = 200us;
inline constexpr auto kProducerSpin = 150us;
inline constexpr auto kConsumerSpin = 30us;
// How long before a frame its producer may wake the consumer, which then spins for it.
inline constexpr auto kEarlyWakeLead = 150us;

// Fences.

// How long the fence thread spins for a frame that is being written.
inline constexpr auto kFenceSpin = 1ms;
// The pause between two queries of a spin, which leaves the driver's locks to other threads.
inline constexpr auto kFenceSpinPause = 2us;
// After the spin, the sleep between queries grows with the age of the newest fence.
inline constexpr auto kFenceShortestSleep = 150us;
inline constexpr auto kFenceLongestSleep = 2ms;
// The sleep between queries for a caller that blocks on a fence.
inline constexpr auto kFenceBlockingPoll = 50us;
// The driver refuses to wait for a context while a graph is captured in it, so the wait is retried.
inline constexpr auto kContextWaitRetry = 2ms;

// The memory budget.

// Slots that the producer's own threads give back wake nobody, so a full budget is polled.
inline constexpr auto kBudgetPoll = 2ms;
// How long the budget may stay full when no consumer holds more than its share.
inline constexpr auto kBudgetTimeout = 5s;
// The same when a latest consumer fills it. It must not hold up the others, but may be about to
// release a frame.
inline constexpr auto kBudgetTimeoutForLatest = 250ms;
// After a consumer has left, regions that the others do not use within this time are freed.
inline constexpr auto kUnusedRegion = 2s;

// Sockets.

// The kernel does not tell when a peer has read its descriptors, so a socket that holds one back
// looks again after a delay that doubles from the first of these to the second.
inline constexpr auto kFirstFdRetry = 1ms;
inline constexpr auto kLongestFdRetry = 250ms;
// How long the kernel may refuse to pass a descriptor before the connection fails.
inline constexpr auto kFdRefusal = 5s;
// A deleted socket is made again only after this long, so that `rm -r` can finish with its folder.
inline constexpr auto kSocketRestoreDelay = 250ms;
inline constexpr auto kSocketRestoreRetry = 1s;

// Connecting.

// The delay between attempts to connect doubles from the first of these to the second.
inline constexpr auto kFirstConnectRetry = 2ms;
inline constexpr auto kLongestConnectRetry = 100ms;
// A new socket gets its permissions a moment after its name, so one denial is tried again.
inline constexpr auto kPermissionRetry = 100ms;
// Keeps a producer that turns a consumer away from being asked in a tight loop.
inline constexpr auto kReconnectDelay = 50ms;
// How long a producer stops accepting after accept() has failed. The event loop would spin.
inline constexpr auto kAcceptRetry = 100ms;

// Reading.

// A dying process loses its GPU memory before its sockets. After a failed import, a consumer waits
// this long to see whether that was the cause.
inline constexpr auto kHangUpAfterFailedImport = 300ms;
inline constexpr auto kHangUpPoll = 1ms;
// How long a lossless consumer has to read what a producer queued before it crashed.
inline constexpr auto kReadAfterCrash = 1s;
// How long a store keeps a frame or an answer for a caller that timed out and may ask again.
inline constexpr auto kUnclaimedFrame = 1s;
// How long a camera must have been silent before live batches stop waiting for it.
inline constexpr auto kFrozenCamera = 1s;

// Watching streams.

// A producer measures its rate over one to two of these.
inline constexpr auto kRateWindow = 1s;
// How long a producer has to answer, by default, before it is listed as frozen.
inline constexpr auto kDiscoveryAnswer = 1s;
// How long answers are gathered, to be shown in order, before a slow producer is left for later.
inline constexpr auto kDiscoveryRound = 100ms;
// The pause between two looks at the folders, for whoever follows streams as they come and go.
inline constexpr auto kDiscoveryInterval = 500ms;

// Decoding files.

// How long an unused decoder and its thread are kept. Making one on NVDEC takes 60 ms.
inline constexpr auto kWarmDecoders = 30s;
// How long a decoder waits in the middle of a GOP for its reader, before other files may take it.
inline constexpr auto kReservedDecoder = 2s;
// How long NVDEC may take for one picture before the CPU takes over, and how often it is asked.
inline constexpr auto kNvdecPicture = 10s;
inline constexpr auto kNvdecPoll = 100us;
// The longest that a wait for a decoder lasts before it looks whether the process is exiting.
inline constexpr auto kDecodingWaitSlice = 200ms;

// Serving a file.

// The longest that a server's thread waits before it looks whether it should stop.
inline constexpr auto kServerStep = 20ms;
// A reader that went in order gives up its share of the read-ahead after this long.
inline constexpr auto kIdleReader = 2s;

}  // namespace cudaipc::time_limits
