#include "transport/shared_queue.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "base/byte_codec.hpp"
#include "base/round.hpp"

namespace cudaipc {

// Each word has a cache line to itself. All accesses are sequentially consistent: a side that
// says it will sleep and then looks once more can thus never miss what the other wrote.
struct SharedQueue::Header {
  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> taken;
  alignas(64) std::atomic<uint64_t> releases;
  alignas(64) std::atomic<uint64_t> consumer_asleep;
  alignas(64) std::atomic<uint64_t> producer_asleep;
};

namespace {

constexpr uint64_t kHeaderBytes = 512;
constexpr uint64_t kWakeEarly = 2;
constexpr uint32_t kSmallestRecord = 128;
constexpr uint32_t kFewestRecordBytes = 32 << 10;
constexpr uint32_t kMostRecordBytes = 1 << 20;
constexpr uint32_t kMostReleaseSlots = 1 << 16;

static_assert(std::atomic<uint64_t>::is_always_lock_free);

// A record is its u64 size and its bytes, padded to 8.
uint64_t stored_size(uint64_t record_size) {
  return sizeof(uint64_t) + round_up(record_size, uint64_t{8});
}

SharedQueue::Shape checked(SharedQueue::Shape shape) {
  if (!std::has_single_bit(shape.record_bytes) || shape.record_bytes < kFewestRecordBytes ||
      shape.record_bytes > kMostRecordBytes || !std::has_single_bit(shape.release_slots) ||
      shape.release_slots > kMostReleaseSlots) {
    throw_malformed("its queue has an impossible size");
  }
  return shape;
}

bool clear_if_set(std::atomic<uint64_t>& flag) {
  return flag.load() != 0 && flag.exchange(0) != 0;
}

}  // namespace

SharedQueue::Shape SharedQueue::Shape::for_consumer(uint32_t buffer_size, uint32_t loan_limit) {
  const uint32_t bytes =
      std::clamp(std::bit_ceil(buffer_size * 512), kFewestRecordBytes, kMostRecordBytes);
  return {bytes, std::bit_ceil((bytes / kSmallestRecord) + loan_limit)};
}

uint64_t SharedQueue::Shape::total_bytes() const {
  return kHeaderBytes + (sizeof(uint64_t) * release_slots) + record_bytes;
}

SharedQueue::SharedQueue(const Fd& memfd, Shape shape)
    : shape_(checked(shape)),
      memory_(memfd, shape.total_bytes(), Mapping::Access::ReadWrite),
      records_(memory_.data() + shape.total_bytes() - shape.record_bytes) {
  static_assert(sizeof(Header) <= kHeaderBytes);
}

SharedQueue::Header& SharedQueue::header() const {
  return *reinterpret_cast<Header*>(memory_.data());
}

uint64_t& SharedQueue::release_slot(uint64_t number) const {
  auto* slots = reinterpret_cast<uint64_t*>(memory_.data() + kHeaderBytes);
  return slots[number & (shape_.release_slots - 1)];
}

void SharedQueue::copy_in(uint64_t position, std::span<const std::byte> bytes) {
  const size_t start = position & (shape_.record_bytes - 1);
  const size_t before_wrap = std::min(bytes.size(), shape_.record_bytes - start);
  std::memcpy(records_ + start, bytes.data(), before_wrap);
  std::memcpy(records_, bytes.data() + before_wrap, bytes.size() - before_wrap);
}

void SharedQueue::copy_out(uint64_t position, std::span<std::byte> bytes) const {
  const size_t start = position & (shape_.record_bytes - 1);
  const size_t before_wrap = std::min(bytes.size(), shape_.record_bytes - start);
  std::memcpy(bytes.data(), records_ + start, before_wrap);
  std::memcpy(bytes.data() + before_wrap, records_, bytes.size() - before_wrap);
}

bool SharedQueue::has_room(size_t record_size, uint64_t oldest) const {
  return written_ - oldest + stored_size(record_size) <= shape_.record_bytes;
}

void SharedQueue::push(std::span<const std::byte> record) {
  const uint64_t size = record.size();
  copy_in(written_, std::as_bytes(std::span(&size, 1)));
  copy_in(written_ + sizeof size, record);
  written_ += stored_size(size);
  header().written = written_;
}

bool SharedQueue::take_back(uint64_t begin, uint64_t end) {
  return header().taken.compare_exchange_strong(begin, end);
}

uint64_t SharedQueue::taken_position() const {
  return header().taken;
}

std::optional<uint64_t> SharedQueue::next_release() {
  const uint64_t unread = header().releases - releases_;
  if (unread == 0) return std::nullopt;
  if (unread > shape_.release_slots) throw_malformed("its count of releases is impossible");
  return std::atomic_ref(release_slot(releases_++)).load(std::memory_order_relaxed);
}

bool SharedQueue::consumer_needs_waking() {
  return clear_if_set(header().consumer_asleep);
}

bool SharedQueue::consumer_needs_early_waking() {
  return header().consumer_asleep == kWakeEarly && consumer_needs_waking();
}

void SharedQueue::producer_will_sleep() {
  header().producer_asleep = 1;
}

bool SharedQueue::has_records() const {
  return header().taken != header().written;
}

std::optional<uint64_t> SharedQueue::take(Bytes& record) {
  // A producer that takes back record after record must not keep the caller here.
  constexpr int kAttempts = 1000;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    uint64_t begin = header().taken;
    const uint64_t available = header().written - begin;
    if (available == 0) break;
    // The producer may take the record back and overwrite it while it is being read. What was
    // read counts only if `taken` is still in its place afterwards.
    uint64_t size = 0;
    copy_out(begin, std::as_writable_bytes(std::span(&size, 1)));
    const bool plausible = size > 0 && size <= kLargestRecord && stored_size(size) <= available;
    if (plausible) {
      record.resize(size);
      copy_out(begin + sizeof size, record);
    }
    const uint64_t end = plausible ? begin + stored_size(size) : begin;
    if (!header().taken.compare_exchange_strong(begin, end)) continue;
    if (!plausible) throw_malformed("a frame's record has an impossible size");
    return end;
  }
  return std::nullopt;
}

void SharedQueue::release(uint64_t loan) {
  std::atomic_ref(release_slot(releases_++)).store(loan, std::memory_order_relaxed);
  header().releases = releases_;
}

bool SharedQueue::producer_needs_waking() {
  return clear_if_set(header().producer_asleep);
}

void SharedQueue::consumer_will_sleep(bool wake_early) {
  header().consumer_asleep = wake_early ? kWakeEarly : 1;
}

}  // namespace cudaipc
