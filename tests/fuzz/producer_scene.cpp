// A real Publisher with two scripted consumers, and a real one that must not suffer from them.
#include <unistd.h>

#include <cstring>
#include <deque>
#include <thread>

#include "scene.hpp"
#include "session/consumer/subscriber.hpp"
#include "session/producer/publisher.hpp"
#include "transport/address.hpp"
#include "transport/channel.hpp"
#include "transport/doorbell.hpp"
#include "wire/stock.hpp"

namespace cudaipc::fuzz {
namespace {

using wire::Type;

class ScriptedConsumer {
 public:
  explicit ScriptedConsumer(const std::string& address)
      : channel_(Address(address).try_connect().first) {}

  void act(Script& script) {
    if (!deaf_) channel_.receive([this](const wire::Message& message) { return read(message); });
    switch (script.below(12)) {
      case 0:
        return say_hello(script);
      case 1:
        return channel_.send(wire::frame_message(Type::NeedData));
      case 2:
        return take();
      case 3:
        return release(script);
      case 4:
        if (queue_) queue_->scribble(script);
        return channel_.send(wire::frame_message(Type::Wake));
      case 5:
        return channel_.send(wire::encode(wire::Fetch{script.mostly(fetched_++)}));
      case 6:
        return channel_.send(wire::encode(wire::Unmapped{script.mostly(retired_)}));
      case 7:
        return channel_.send(wire::encode(wire::Await{script.mostly(fetched_)}));
      case 8:
        deaf_ = !deaf_;
        return;
      case 9: {
        const Input bytes = script.bytes();
        return channel_.send({bytes.begin(), bytes.end()});
      }
      default:
        return say_anything(script);
    }
  }

 private:
  bool read(const wire::Message& message) {
    if (message.type == Type::Welcome) {
      const auto welcome = wire::decode<wire::Welcome>(message.payload);
      if (welcome.record_bytes == 0) return true;
      queue_.emplace(channel_.take_fd(),
                     SharedQueue::Shape{welcome.record_bytes, welcome.release_slots});
    } else if (message.type == Type::Region) {
      channel_.take_fd();
    } else if (message.type == Type::Retire) {
      retired_ = wire::decode<wire::Retire>(message.payload).value;
    } else if (message.type == Type::Stored) {
      loans_.push_back(wire::decode<wire::Stored>(message.payload).loan);
    } else if (message.type == Type::HaveMmapData) {
      channel_.take_fd();
      allocation_ = wire::stock::decode_have(message).allocation;
    }
    return true;
  }

  void say_hello(Script& script) {
    wire::Hello hello;
    hello.delivery = static_cast<Delivery>(script.below(3));
    hello.buffer_size = script.mostly(2U);
    hello.max_held = script.mostly(0U);
    hello.min_interval = script.mostly(uint64_t{0});
    hello.wants_events = true;
    channel_.send(wire::encode(hello), doorbell_.writing_end());
  }

  void say_anything(Script& script) {
    const Type type = script.type();
    const bool with_fd = script.below(4) == 3;
    channel_.send(wire::frame_message(type, script.bytes()),
                  with_fd ? doorbell_.writing_end() : nullptr);
  }

  void take() {
    Bytes record;
    if (const auto loan = queue_ ? queue_->honest.take(record) : std::nullopt) {
      loans_.push_back(*loan);
    }
  }

  void release(Script& script) {
    const uint64_t loan = script.mostly(loans_.empty() ? 0 : loans_.front());
    if (!loans_.empty()) loans_.pop_front();
    if (queue_) {
      queue_->honest.release(loan);
      channel_.send(wire::frame_message(Type::Wake));
    } else {
      channel_.send(allocation_.mmap ? wire::stock::encode_release(allocation_)
                                     : wire::encode(wire::Release{loan}));
    }
  }

  Channel channel_;
  Doorbell doorbell_;
  std::optional<OpenQueue> queue_;
  std::deque<uint64_t> loans_;
  wire::stock::Allocation allocation_;
  uint64_t fetched_ = 0;
  uint64_t retired_ = 0;
  bool deaf_ = false;
};

class ProducerScene final : public Scene {
 public:
  explicit ProducerScene(Script& script) : publisher_(options_from(script)), good_(good_options()) {
    publisher_.set_format(format_);
  }

  void step(Script& script) override {
    read_good_frames();
    const unsigned choice = script.below(12);
    auto& consumer = scripted_.at(choice % 2);
    if (choice < 6) {
      if (!consumer) return (void)consumer.emplace(address_);
      accepted([&] { consumer->act(script); });
    } else if (choice < 8) {
      consumer.reset();
    } else if (choice < 11) {
      publish(script);
    } else {
      do_something_else(script);
    }
  }

  bool has_settled() override {
    read_good_frames();
    if (!newest_ || *newest_ + 1 == published_) return true;
    std::this_thread::yield();  // It may be waiting for the thread that unmaps.
    return false;
  }

 private:
  [[nodiscard]] PublisherOptions options_from(Script& script) const {
    PublisherOptions options;
    options.address = address_;
    if (script.below(4) == 3) {
      options.transport = Transport::Mmap;
      options.gpu = test_gpu();
    }
    options.max_stall_ms = 0;
    options.history = std::array{0, 2, -1}.at(script.below(3));
    if (options.history < 0) options.memory_budget = uint64_t{1} << 30;
    return options;
  }

  [[nodiscard]] SubscriberOptions good_options() const {
    SubscriberOptions options;
    options.address = address_;
    options.delivery = Delivery::Lossless;
    options.buffer_size = kMostSteps + 1;
    options.reconnect = Reconnect::Always;  // It stays when the stream ends and resumes.
    return options;
  }

  void publish(Script& script) {
    require(publisher_.wait_for_room(kNoWait) == Wait::Done, "max-stall-ms=0 never waits");
    OutgoingFrame frame;
    frame.layout = publisher_.layout_for(format_);
    frame.slot = publisher_.acquire(frame.layout.size, kNoWait);
    require(frame.slot != nullptr, "there is memory for the next frame");
    if (!publisher_.gpu()) std::memcpy(frame.slot->data(), &published_, sizeof published_);
    frame.info.clock_time = published_ * 100;
    if (script.below(8) == 7) frame.info.metas.resize(size_t{script.below(256)} * 256);
    require(publisher_.publish(std::move(frame)) == published_++, "indices count from 0");
  }

  void do_something_else(Script& script) {
    switch (script.below(4)) {
      case 0:
        format_ = some_format(script);
        return publisher_.set_format(format_);
      case 1:
        return publisher_.send_event({1, script.below(2) == 0 ? "" : "key", "event"});
      case 2:
        return publisher_.finish();
      default:
        require(publisher_.stats().published == published_, "every frame is counted");
    }
  }

  void read_good_frames() {
    for (;;) {
      Received received = good_.next(kNoWait);
      if (received.kind == Received::Kind::TimedOut) break;
      require(received.kind == Received::Kind::Frame, "a good consumer is never turned away");
      require(!newest_ || received.frame.info().index == *newest_ + 1, "no frame is lost");
      newest_ = received.frame.info().index;
      held_.push_back(std::move(received.frame));
      if (held_.size() > 2) held_.pop_front();
      require_held_frames_intact();
    }
    require_held_frames_intact();
  }

  void require_held_frames_intact() const {
    for (const Frame& frame : held_) {
      require(
          frame.picture().on_gpu || std::memcmp(frame.region().base() + frame.offset_in_region(),
                                                &frame.info().index, sizeof(uint64_t)) == 0,
          "a held frame never changes");
    }
  }

  static std::string new_address() {
    static unsigned count = 0;
    return "@cudaipc-fuzz-" + std::to_string(getpid()) + "-" + std::to_string(count++);
  }

  std::string address_ = new_address();
  VideoFormat format_ = VideoFormat::make("NV12", 16, 8);
  Publisher publisher_;
  Subscriber good_;
  std::array<std::optional<ScriptedConsumer>, 2> scripted_;
  std::deque<Frame> held_;
  std::optional<uint64_t> newest_;
  uint64_t published_ = 0;
};

}  // namespace

std::unique_ptr<Scene> make_producer_scene(Script& script) {
  return std::make_unique<ProducerScene>(script);
}

}  // namespace cudaipc::fuzz
