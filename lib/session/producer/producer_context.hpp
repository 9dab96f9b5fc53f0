#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.hpp"
#include "cuda/fence_queue.hpp"
#include "memory/slot_pool.hpp"
#include "session/producer/history.hpp"
#include "transport/address.hpp"

namespace cudaipc {

// What the parts of one producer share. PublisherCore owns it, and its lock guards the members that
// change.
struct ProducerContext {
  using Step = std::function<void()>;

  ProducerContext(const std::string& address_text, int64_t history_limit)
      : address(address_text), history(history_limit, address.quoted()) {}

  const Address address;
  Transport transport = Transport::Host;
  std::shared_ptr<Gpu> gpu;
  std::shared_ptr<EventLoop> loop;
  std::shared_ptr<SlotPool> pool;
  std::shared_ptr<FenceQueue> fences;

  // Wraps a step for another thread to call. The result takes the publisher's lock, and does
  // nothing once the publisher has gone.
  std::function<Step(Step)> locked;
  // A locked step that services every consumer.
  Step service;
  // Logs a warning, and passes it to the application.
  std::function<void(std::string)> warn;

  History history;
  FrameSource* served = &history;  // What readers by index are given.
  uint64_t copied = 0;
  std::string failure;  // Why the stream broke off, until the next frame.
  // Set while the producer waits for a consumer to take or release a frame.
  bool producer_is_waiting = false;
};

}  // namespace cudaipc
