#include "session/consumer/producer_connection.hpp"

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/time_limits.hpp"
#include "base/work_queue.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {

bool ProducerConnection::has_feature(uint64_t feature) const {
  return setup_.greeting.offer && (setup_.greeting.offer->features & feature) != 0;
}

wire::Hello ProducerConnection::make_hello(Delivery delivery) const {
  wire::Hello hello;
  hello.features = setup_.greeting.offer->features & wire::kAllFeatures;
  hello.delivery = delivery;
  hello.max_held = setup_.max_held;
  hello.program = std::string_view(program_invocation_short_name).substr(0, limits::kProgramBytes);
  return hello;
}

ProducerConnection::ProducerConnection(Channel channel, Setup setup)
    : setup_(std::move(setup)), channel_(std::move(channel)) {}

ProducerConnection::~ProducerConnection() {
  // Closing tells the producer that we map nothing any more, so it comes after the unmapping.
  regions_.clear();
  run_cleanup([socket = std::make_shared<Fd>(channel_.detach())] {});
}

void ProducerConnection::start() {
  CUDAIPC_LOG(Consumer, Info,
              setup_.address.quoted() + ": Connected to process " +
                  std::to_string(setup_.greeting.pid) + ", in " +
                  name_of(setup_.greeting.transport) + " mode, with the protocol " +
                  protocol_name(!setup_.greeting.offer) + ".");
  {
    const Lock lock(mutex_);
    channel_.watch(*loop_, [weak = weak_from_this()](bool hung_up) {
      if (const auto self = weak.lock()) self->on_readable(hung_up);
    });
  }
  // More may have come in along with the greeting.
  on_readable(false);
}

void ProducerConnection::leave() {
  const Lock lock(mutex_);
  fail(Error(Errc::Closed, "The consumer is closed."));
}

bool ProducerConnection::is_connected() const {
  const Lock lock(mutex_);
  return !hung_up_ && !failure_;
}

void ProducerConnection::on_readable(bool peer_closed) {
  const Lock lock(mutex_);
  if (hung_up_) return;
  bool open = true;
  try {
    channel_.flush();
    if (channel_.is_paused() && !peer_closed) return;
    open = channel_.receive([this](const wire::Message& message) {
      ++messages_;
      if (!on_region_message(message)) on_message(message);
      return true;
    });
    if (!open && !failure_) on_hang_up();
  } catch (const Error& error) {
    fail(error);
    // Nothing more that it sends can be trusted. Held frames are safe, because a producer never
    // writes to those that were on loan when a connection closed.
    open = false;
  }
  if (failure_) regions_.clear();
  if (!open) {
    hung_up_ = true;
    channel_.detach();
  }
  setup_.on_change();
}

void ProducerConnection::send(Bytes message, std::shared_ptr<const Fd> fd) noexcept {
  try {
    channel_.send(std::move(message), std::move(fd));
  } catch (const Error& error) {
    if (!failure_) failure_ = error;
    setup_.on_change();
  }
}

void ProducerConnection::fail(const Error& error) {
  if (failure_) return;
  CUDAIPC_LOG(Consumer, Info, setup_.address.quoted() + ": The connection ends. " + error.what());
  failure_ = error;
  on_failure();
  regions_.clear();
  setup_.on_change();
}

bool ProducerConnection::may_borrow() const {
  return borrowed_ < setup_.max_held + limits::kSpareLoans;
}

bool ProducerConnection::on_region_message(const wire::Message& message) {
  const auto& offer = setup_.greeting.offer;
  if (!offer || (message.type != wire::Type::Region && message.type != wire::Type::Retire)) {
    return false;
  }
  if (message.type == wire::Type::Retire) {
    regions_.erase(wire::decode<wire::Retire>(message.payload).value);
    return true;
  }
  const auto region = wire::decode<wire::Region>(message.payload);
  if (regions_.contains(region.id)) throw_malformed("it used a region's id twice");
  if (regions_.size() >= limits::kRegions) {
    throw_malformed("it has more regions than the limit of " + std::to_string(limits::kRegions));
  }
  const Transport transport = setup_.greeting.transport;
  RegionHandle handle{transport,
                      {offer->stream, region.id},
                      region.size,
                      transport == Transport::Legacy ? Fd() : channel_.take_fd(),
                      region.legacy};
  regions_[region.id] = std::make_shared<RemoteRegion>(
      std::move(handle), setup_.counters, [weak = weak_from_this(), id = region.id] {
        const auto self = weak.lock();
        if (!self) return;
        const Lock lock(self->mutex_);
        self->send(wire::encode(wire::Unmapped{id}));
      });
  return true;
}

ProducerConnection::ValidatedFrame ProducerConnection::validate(wire::FrameRecord record,
                                                                FormatRef format) const {
  const bool is_empty = format && format->is_empty();
  const auto region = regions_.find(record.place.region);
  if (!is_empty && region == regions_.end()) {
    throw_malformed("a frame lies in a region that it never sent");
  }
  if (!format) throw_malformed("a frame came before any caps");
  ValidatedFrame validated{is_empty ? nullptr : region->second, record.place.offset,
                           record.place.layout, std::move(format), std::move(record.info)};
  check_place(validated);
  validated.info.stream = setup_.greeting.offer->stream;
  if (!has_feature(wire::kFeatureSources)) validated.info.source = {};
  if (uint64_t& time = validated.info.clock_time;
      time != kNone && has_feature(wire::kFeatureStreamInfo)) {
    // The two processes may live in different time namespaces. Ours may have begun after the frame.
    const uint64_t shifted = time + setup_.clock_offset - setup_.greeting.offer->clock_offset;
    const bool is_before_zero =
        setup_.clock_offset < setup_.greeting.offer->clock_offset && shifted > time;
    time = is_before_zero ? 0 : shifted;
  }
  return validated;
}

void ProducerConnection::check_place(const ValidatedFrame& validated) {
  const uint64_t size = validated.region ? validated.region->size() : 0;
  if (validated.offset > size || validated.layout.size > size - validated.offset ||
      !validated.format->fits(validated.layout)) {
    throw_malformed("a frame's layout does not fit its region");
  }
}

FormatRef ProducerConnection::parse_caps(const std::string& caps) {
  try {
    return std::make_shared<const StreamFormat>(StreamFormat::from_caps(caps));
  } catch (const Error& error) {
    throw Error(Errc::Protocol, std::string("The producer's caps cannot be used. ") + error.what());
  }
}

const std::shared_ptr<Gpu>& ProducerConnection::gpu() {
  const std::lock_guard lock(gpu_mutex_);
  if (!gpu_ && setup_.greeting.transport != Transport::Host) gpu_ = choose_gpu();
  return gpu_;
}

std::shared_ptr<Gpu> ProducerConnection::choose_gpu() const {
  const auto& offer = setup_.greeting.offer;
  driver();
  const int producers = offer ? find_device(offer->gpu).value_or(-1) : -1;
  if (offer && producers < 0) {
    throw Error(Errc::Unavailable,
                "This process cannot see the producer's GPU, " + uuid_text(offer->gpu) +
                    ". Add it to CUDA_VISIBLE_DEVICES or to the container's GPUs, or use "
                    "ipc-mode=host on the sink.");
  }
  auto gpu =
      setup_.choose_gpu ? setup_.choose_gpu(producers) : Gpu::primary(std::max(producers, 0));
  if (!offer || gpu->device() == device_at(producers)) return gpu;

  int reachable = 0;
  check_cuda(driver().cuDeviceCanAccessPeer(&reachable, gpu->device(), device_at(producers)),
             "cuDeviceCanAccessPeer");
  if (reachable == 0) {
    throw Error(Errc::Unavailable,
                "This consumer's GPU cannot reach the producer's: they have no peer access. Set "
                "cuda-device-id=" +
                    std::to_string(producers) + ", or use ipc-mode=host on the sink.");
  }
  return gpu;
}

Frame ProducerConnection::make_frame(ValidatedFrame validated) {
  Frame::Contents contents;
  try {
    contents.region = validated.region ? map_region(*validated.region) : &empty_region();
  } catch (...) {
    ++setup_.counters->dropped;
    release({std::move(validated.region), validated.loan}, {});
    throw;
  }
  Loan loan{std::move(validated.region), validated.loan};
  if (contents.region == nullptr) {
    release(std::move(loan), {});
    return {};
  }
  // An empty frame pins nothing, so any number of them may be held.
  if (!loan.memory) give_back(std::exchange(loan.id, 0));
  contents.offset = validated.offset;
  contents.picture = {contents.region->base() + validated.offset, contents.region->gpu() != nullptr,
                      validated.layout};
  contents.format = std::move(validated.format);
  contents.info = std::move(validated.info);
  const bool follows_unmapped_frame = gap_follows_ && gap_follows_.exchange(false);
  contents.after_gap = validated.after_gap || follows_unmapped_frame;
  contents.must_copy = contents.region->copy_only();
  if (loan.id != 0 && !contents.must_copy) {
    loan.counted_as_held = held_.fetch_add(1) < setup_.max_held;
    contents.must_copy = !loan.counted_as_held;
    if (contents.must_copy) --held_;
  }
  if (loan.counted_as_held) ++setup_.counters->held;
  ++setup_.counters->received;
  return {std::move(contents), shared_from_this(), std::move(loan)};
}

Region* ProducerConnection::map_region(RemoteRegion& region) {
  const std::shared_ptr<Gpu>& context = gpu();
  try {
    return &region.map(context);
  } catch (const Error& error) {
    if (error.code() != Errc::Unavailable || !hangs_up_soon()) throw;
    CUDAIPC_LOG(Consumer, Info,
                "Dropped a frame of " + setup_.address.quoted() +
                    ", whose producer went before it could be mapped. " + error.what());
    ++setup_.counters->dropped;
    gap_follows_ = true;
    const Lock lock(mutex_);
    setup_.on_change();
    return nullptr;
  }
}

// A dying process loses its GPU memory a moment before it loses its sockets.
bool ProducerConnection::hangs_up_soon() const {
  const Deadline deadline = Clock::now() + time_limits::kHangUpAfterFailedImport;
  while (is_connected() && Clock::now() < deadline) {
    std::this_thread::sleep_for(time_limits::kHangUpPoll);
  }
  return !is_connected();
}

// NOLINTNEXTLINE(bugprone-exception-escape): the Frame owns us, so shared_from_this() succeeds.
void ProducerConnection::release(Loan loan, Fence last_read) noexcept {
  if (loan.counted_as_held) {
    --held_;
    --setup_.counters->held;
  }
  if (last_read.empty()) {
    loan.memory.reset();
    give_back(loan.id);
    return;
  }
  try {
    releases_->add(std::move(last_read), [self = shared_from_this(), loan = std::move(loan)](
                                             const Error* /*failure*/) mutable {
      loan.memory.reset();
      self->give_back(loan.id);
    });
  } catch (const Error& error) {
    // With nobody to watch the fence, the loan is never returned and the producer quarantines it.
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = error;
    setup_.on_change();
  }
}

void ProducerConnection::give_back(uint64_t loan) noexcept {
  if (loan == 0) return;
  const Lock lock(mutex_);
  const bool was_at_limit = !may_borrow();
  --borrowed_;
  if (!hung_up_) return_loan(loan);
  if (was_at_limit) setup_.on_change();
}

}  // namespace cudaipc
