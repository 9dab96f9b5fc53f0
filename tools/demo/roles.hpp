#pragma once

#include <string>

// The demo's child processes. Each reports to the parent in lines on standard output:
//
//   stream TEXT                   the producer's description of the stream
//   decoded NANOSECONDS           how long the producer took to decode the whole file
//   frame CHECKSUM TIME IDLE      a frame, when it was handed over or arrived, and since when a
//                                 consumer had been done with the one before
//   input IS_RIGHT NANOSECONDS    the model's input of that frame, and how long it took to make
//   done TRANSPORT COPIES         the end of the stream
namespace cudaipc::demo {

inline constexpr unsigned kPatternFrames = 300;

// Shares the file `video`, or a pattern if that is empty, with two consumers.
void produce(const std::string& address, const std::string& video);

// With io-mode=import, it also makes each frame into a model's input.
void consume(const std::string& address, const std::string& io_mode);

}  // namespace cudaipc::demo
