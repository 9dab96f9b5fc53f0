#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/shared_memory.hpp"
#include "wire/stream.hpp"

namespace cudaipc {

// The memory that one producer shares with one consumer: frame records go one way and releases
// the other, with no system call unless the other side sleeps. Each end of a connection owns one,
// and calls it under its own lock.
//
// A position counts bytes from the start of the stream, so it never repeats; the position at a
// record's end names its loan. Either side removes the oldest record by moving `taken` past it
// with a compare-and-swap: the consumer to take the frame, the producer to take it back. Each
// side treats all that the other can write as untrusted.
class SharedQueue {
 public:
  static constexpr size_t kLargestRecord = 8192;

  struct Shape {
    uint32_t record_bytes = 0;
    uint32_t release_slots = 0;

    // Large enough that an honest consumer never runs out of release slots.
    static Shape for_consumer(uint32_t buffer_size, uint32_t loan_limit);
    [[nodiscard]] uint64_t total_bytes() const;
  };

  // Throws Errc::Protocol for a shape or memfd that will not do.
  SharedQueue(const Fd& memfd, Shape shape);

  // The producer's side.

  // Where the next record will begin.
  [[nodiscard]] uint64_t write_position() const { return written_; }
  // `oldest` is where the oldest record that may still be unread begins.
  [[nodiscard]] bool has_room(size_t record_size, uint64_t oldest) const;
  void push(std::span<const std::byte> record);
  // False if the consumer was quicker.
  bool take_back(uint64_t begin, uint64_t end);
  [[nodiscard]] uint64_t taken_position() const;
  std::optional<uint64_t> next_release();
  // True once for each time that the consumer went to sleep.
  bool consumer_needs_waking();
  // The same, for a consumer that would rather be woken just ahead of a frame.
  bool consumer_needs_early_waking();
  // Look at the queue once more after this, and then sleep.
  void producer_will_sleep();

  // The consumer's side.

  [[nodiscard]] bool has_records() const;
  // Copies the oldest record into `record` and returns its loan.
  std::optional<uint64_t> take(Bytes& record);
  void release(uint64_t loan);
  bool producer_needs_waking();
  void consumer_will_sleep(bool wake_early = false);

 private:
  struct Header;

  [[nodiscard]] Header& header() const;
  [[nodiscard]] uint64_t& release_slot(uint64_t number) const;
  void copy_in(uint64_t position, std::span<const std::byte> bytes);
  void copy_out(uint64_t position, std::span<std::byte> bytes) const;

  Shape shape_;
  Mapping memory_;
  std::byte* records_;
  // Each side's own count, which the peer cannot spoil.
  uint64_t written_ = 0;
  uint64_t releases_ = 0;
};

}  // namespace cudaipc
