#pragma once

#include <string>

// The demo's child processes. Each reports to the parent in lines on standard output:
//
//   stream TEXT                 the producer's description of the stream
//   frame CHECKSUM NANOSECONDS  a frame, and when it was handed over or arrived
//   done TRANSPORT COPIES       the end of the stream
namespace cudaipc::demo {

inline constexpr unsigned kPatternFrames = 300;

// Shares the file `video`, or a pattern if that is empty, with two consumers.
void produce(const std::string& address, const std::string& video);

void consume(const std::string& address, const std::string& io_mode);

}  // namespace cudaipc::demo
