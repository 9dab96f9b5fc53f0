#include "session/producer/publisher.hpp"

#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/option_checks.hpp"
#include "cuda/driver.hpp"
#include "session/producer/publisher_core.hpp"

namespace cudaipc {
namespace {

PublisherOptions checked(PublisherOptions options) {
  check_range("perms", options.perms, 0, 0777);
  check_range("max-clients", options.max_clients, 1, limits::kClients);
  check_range("max-stall-ms", options.max_stall_ms, -1, INT32_MAX);
  check_range("history", options.history, -1, INT32_MAX);
  check_range("The length of content-id", std::ssize(options.content_id), 0, limits::kTextBytes);
  if (options.history < 0 && options.memory_budget == 0) {
    throw Error(Errc::InvalidArgument,
                "history=-1 keeps every frame, and needs a memory-budget. Set that to the bytes "
                "that the frames may take.");
  }
  if (options.transport != Transport::Host && !options.gpu) {
    throw Error(Errc::InvalidArgument, "Sharing GPU memory needs a CUDA context.");
  }
  return options;
}

TransportChoice fall_back(Transport transport, std::string why) {
  CUDAIPC_LOG(Producer, Warning, why);
  return {transport, std::move(why)};
}

}  // namespace

TransportChoice choose_transport(std::optional<Transport> wanted, const std::shared_ptr<Gpu>& gpu) {
  if (wanted == Transport::Host) return {Transport::Host, {}};
  const auto unavailable = [&](const std::string& why) {
    return Error(Errc::Unavailable, std::string("ipc-mode=") +
                                        (wanted ? name_of(*wanted) : "auto") +
                                        " is not available. " + why);
  };
  if (!gpu) {
    const std::string why = why_no_gpu();
    const std::string no_gpu = "There is no GPU to use" + (why.empty() ? "" : ": " + why) + ".";
    if (wanted) throw unavailable(no_gpu + " Use ipc-mode=auto or host.");
    return fall_back(
        Transport::Host,
        no_gpu + " Sharing host memory instead; set ipc-mode=host if that is what you want.");
  }
  const Transport best = wanted.value_or(Transport::Mmap);
  const auto problem = why_unusable(best, gpu);
  if (!problem) return {best, {}};
  if (wanted) throw unavailable(*problem + " Or use ipc-mode=auto.");
  if (const auto also = why_unusable(Transport::Legacy, gpu)) {
    throw unavailable("This GPU can share neither mmap nor legacy memory; use ipc-mode=host. " +
                      *also);
  }
  return fall_back(
      Transport::Legacy,
      "The driver lacks mmap mode, so legacy mode is used, which does not cross between "
      "containers. " +
          *problem);
}

Publisher::Publisher(PublisherOptions options)
    : core_(std::make_shared<PublisherCore>(checked(std::move(options)))) {
  core_->open();
}

Publisher::~Publisher() {
  close();
}

Transport Publisher::transport() const {
  return core_.unchecked().context().transport;
}

uint64_t Publisher::stream_id() const {
  return core_.unchecked().stream_id();
}

const std::shared_ptr<Gpu>& Publisher::gpu() const {
  return core_.unchecked().context().gpu;
}

Layout Publisher::layout_for(const StreamFormat& format) const {
  return format.layout(gpu() != nullptr);
}

bool Publisher::owns(const Slot& slot) const {
  return slot.pool() == core_.unchecked().context().pool.get();
}

const std::shared_ptr<SlotPool>& Publisher::pool() const {
  return core_->context().pool;
}

void Publisher::serve(std::shared_ptr<FrameSource> source) {
  core_->serve(std::move(source));
}

void Publisher::set_content_id(std::string id) {
  core_->set_content_id(std::move(id));
}

void Publisher::set_format(const StreamFormat& format) {
  core_->set_format(format);
}

void Publisher::expect_frames(uint64_t count) {
  core_->expect_frames(count);
}

std::shared_ptr<Slot> Publisher::acquire(uint64_t size, Deadline deadline) {
  return core_->acquire(size, deadline);
}

std::shared_ptr<Slot> Publisher::acquire_spare(uint64_t size) {
  return core_->acquire_spare(size);
}

Wait Publisher::wait_for_clients(unsigned count, Deadline deadline) {
  return core_->wait_for_clients(count, deadline);
}

Wait Publisher::wait_for_room(Deadline deadline) {
  return core_->wait_for(FlowControl::Goal::Room, deadline);
}

bool Publisher::last_publish_was_fast() const {
  return core_->early_wake().last_publish_was_fast();
}

void Publisher::wake_early() {
  if (!core_.inherited()) core_.unchecked().wake_early();
}

uint64_t Publisher::publish(OutgoingFrame frame) {
  return core_->publish(std::move(frame));
}

void Publisher::publish_failure(const Error& error) {
  core_->publish_failure(error);
}

bool Publisher::publish_deferred(const FrameInfo& info, const CopyFunction& copy) {
  return core_->publish_deferred(info, copy);
}

void Publisher::drop_deferred() {
  core_->drop_deferred();
}

void Publisher::send_event(Event event) {
  check_size("An event", event.text.size(), limits::kEventBytes);
  check_size("An event's name", event.sticky_key.size(), limits::kTextBytes);
  core_->submit(std::move(event));
}

void Publisher::forget_events(const std::string& prefix) {
  core_->forget_events(prefix);
}

void Publisher::finish(const std::string& failure) {
  core_->submit(StreamEnd{failure.substr(0, limits::kTextBytes)});
}

Wait Publisher::wait_until_delivered(Deadline deadline) {
  return core_->wait_for(FlowControl::Goal::Delivery, deadline);
}

void Publisher::interrupt(bool interrupted) {
  core_->interrupt(interrupted);
}

void Publisher::close(const std::string& failure) noexcept {
  if (!core_.inherited()) core_.unchecked().close(failure);
}

unsigned Publisher::clients() const {
  return core_->clients();
}

PublisherStats Publisher::stats() const {
  return core_->stats();
}

}  // namespace cudaipc
