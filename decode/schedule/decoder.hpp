#pragma once

#include <cstdint>

#include "schedule/run.hpp"

namespace cudaipc::decode {

// A decoder that is kept between runs, of any files. A queue owns it, and lends it to one thread at
// a time.
class Decoder {
 public:
  // How little it takes to make the decoder ready for a run.
  enum class Fit : uint8_t { None, Reconfigure, SameFormat, SameTrack, Continue };

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  [[nodiscard]] virtual Fit fit(const Run& run) const = 0;
  // Answers the frames that it can, and leaves the others in the run. `runs_at_once` counts this
  // one. After an exception the decoder is discarded.
  virtual void decode(Run& run, unsigned runs_at_once) = 0;
  // About how much memory it holds.
  [[nodiscard]] virtual uint64_t bytes() const = 0;
};

}  // namespace cudaipc::decode
