#pragma once

#include <memory>

#include "base/warnings.hpp"
#include "serve/server.hpp"
#include "video/decoding.hpp"

namespace cudaipc {

// Brings a video's frames to a publisher. A server owns it, and calls it on its own thread.
class Feeder {
 public:
  // What these refer to outlives the feeder.
  struct Setup {
    const ServerOptions& options;
    const ServerStatus& plan;
    std::shared_ptr<DecoderPool> decoders;
    Publisher& publisher;
    Warnings& warnings;
  };

  Feeder() = default;
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;
  virtual ~Feeder() = default;

  // Does some work, and waits for time_limits::kServerStep at most. False once none will be left.
  // What it throws is the failure of the whole server.
  virtual bool step() = 0;
  // Sleeps until step() may have work. It makes no driver call, so the process may exit meanwhile.
  virtual void wait() {}
  // Ends this or the next wait(). Any thread may call it.
  virtual void wake() {}
};

// Decodes every frame into the publisher's history.
std::unique_ptr<Feeder> make_whole_feeder(const Feeder::Setup& setup);

// Decodes the frames that readers ask for into a cache.
std::unique_ptr<Feeder> make_on_demand_feeder(const Feeder::Setup& setup);

}  // namespace cudaipc
