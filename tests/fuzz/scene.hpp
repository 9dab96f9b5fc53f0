#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "base/shared_memory.hpp"
#include "cuda/gpu.hpp"
#include "targets.hpp"
#include "transport/shared_queue.hpp"
#include "wire/native.hpp"

namespace cudaipc::fuzz {

// Reads the input as a list of choices. Past its end, every choice is 0.
class Script {
 public:
  explicit Script(Input input) : rest_(input) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  unsigned below(unsigned limit) {
    const Input next = take(1);
    return next.empty() ? 0 : std::to_integer<unsigned>(next[0]) % limit;
  }

  // Mostly `honest`, so that a session gets far; otherwise near it, near a power of two, or any.
  template <typename Number>
  Number mostly(Number honest) {
    uint64_t value = honest;
    const unsigned choice = below(32);
    if (choice == 29) value += below(256) - uint64_t{128};
    if (choice == 30) value = uint64_t{2} << below(64);
    if (choice == 30) value -= below(3);
    if (choice == 31) {
      for (const std::byte byte : take(8)) value = (value << 8) | std::to_integer<uint64_t>(byte);
    }
    return static_cast<Number>(value);
  }

  Input bytes() { return take(below(256)); }
  wire::Type type() { return static_cast<wire::Type>(below(80)); }

 private:
  Input take(size_t size) {
    const Input taken = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  Input rest_;
};

// One real end of a connection, against a peer that follows the script. Its steps run on the event
// loop, between which the loop serves the sockets, so that a finding can be replayed.
class Scene {
 public:
  static constexpr unsigned kMostSteps = 96;

  virtual ~Scene() = default;
  virtual void step(Script& script) = 0;
  // After the script, this is asked at each turn of the loop until it is true.
  virtual bool has_settled() { return true; }
};

std::unique_ptr<Scene> make_producer_scene(Script& script);
std::unique_ptr<Scene> make_consumer_scene(Script& script);

// On the simulated driver.
const std::shared_ptr<Gpu>& test_gpu();

inline VideoFormat some_format(Script& script) {
  constexpr std::array kNames{"NV12", "RGBA", "I420", "YUY2"};
  const unsigned choice = script.below(8);
  return VideoFormat::make(kNames.at(choice % 4), 16 + choice, 8 + choice);
}

// A queue as its scripted side sees it: through the honest interface, and as bare memory.
struct OpenQueue {
  OpenQueue(const Fd& memfd, SharedQueue::Shape shape)
      : honest(memfd, shape),
        bare(memfd, shape.total_bytes(), Mapping::Access::ReadWrite),
        records_at(shape.total_bytes() - shape.record_bytes) {}

  // Changes a word of the header, of the first release slots or of the first records.
  void scribble(Script& script) const {
    const unsigned word = script.below(64);
    const std::array<uint64_t, 3> places{word % 5 * 64, 512 + (word * 8), records_at + (word * 8)};
    auto& value = *reinterpret_cast<uint64_t*>(bare.data() + places.at(script.below(3)));
    value = script.mostly(value + 8);
  }

  SharedQueue honest;
  Mapping bare;
  uint64_t records_at;
};

}  // namespace cudaipc::fuzz
