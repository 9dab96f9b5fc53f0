// A real connection of each kind (live, stock and store) with a scripted producer.
#include <sys/socket.h>

#include <deque>

#include "bounds.hpp"
#include "scene.hpp"
#include "session/consumer/live_connection.hpp"
#include "session/consumer/store_connection.hpp"
#include "transport/doorbell.hpp"
#include "wire/stock.hpp"

namespace cudaipc::fuzz {
namespace {

using wire::Type;

enum class Kind : uint8_t { Latest, Lossless, Stock, Store };
constexpr uint64_t kRegionBytes = 8192;

class ScriptedProducer {
 public:
  ScriptedProducer(Fd socket, Kind kind) : channel_(std::move(socket)), kind_(kind) {}

  [[nodiscard]] const VideoFormat& format() const { return format_; }

  void act(Script& script) {
    switch (script.below(14)) {
      case 0:
        return welcome(script);
      case 1:
        return add_region(script);
      case 2:
        format_ = some_format(script);
        return send(wire::encode(wire::Format{format_.caps()}));
      case 3:
      case 4:
      case 5:
        return kind_ == Kind::Stock ? lend_as_stock(script) : lend(script);
      case 6:
        return send(wire::encode(wire::Retire{script.mostly(region_)}));
      case 7:
        return end(script);
      case 8:
        return report_progress(script);
      case 9:
        return send(script.below(2) == 0 ? wire::encode(Event{1, {}, "event"})
                                         : wire::encode(wire::Metas{Bytes(9)}));
      case 10:
        if (queue_) queue_->scribble(script);
        return;
      case 11:
        return (void)channel_.detach();
      default:
        const Type type = script.type();
        return send(wire::frame_message(type, script.bytes()));
    }
  }

 private:
  void send(Bytes message, std::shared_ptr<const Fd> fd = nullptr) {
    ++sent_;
    channel_.send(std::move(message), std::move(fd));
  }

  void welcome(Script& script) {
    const auto shape = SharedQueue::Shape::for_consumer(2, 8);
    const auto memfd = std::make_shared<Fd>(make_sealed_memfd("queue", shape.total_bytes()));
    queue_.emplace(*memfd, shape);
    wire::Welcome welcome;
    welcome.record_bytes = script.mostly(shape.record_bytes);
    welcome.release_slots = script.mostly(shape.release_slots);
    welcome.history = history_ = static_cast<int64_t>(script.below(3)) - 1;
    send(wire::encode(welcome), kind_ == Kind::Store ? nullptr : memfd);
    sent_ = 0;
  }

  void add_region(Script& script) {
    region_ = script.mostly(region_ + 1);
    send(wire::encode(wire::Region{region_, script.mostly(kRegionBytes), {}}),
         std::make_shared<Fd>(make_sealed_memfd("region", kRegionBytes)));
  }

  void lend(Script& script) {
    wire::FrameRecord record{{sent_, sequence_, region_, 0, format_.host_layout()}, {}};
    wire::FramePlace& place = record.place;
    record.info.index = sequence_++;
    place.metas_apart = script.below(8) == 7;
    for (unsigned lies = script.below(3); lies > 0; --lies) {
      uint64_t& field = *std::array{&place.messages_before, &place.sequence,    &place.region,
                                    &place.offset,          &place.layout.size, &record.info.index}
                             .at(script.below(6));
      field = script.mostly(field);
      lie_about(place.layout, script);
    }
    if (kind_ == Kind::Store) {
      send(wire::encode(wire::Stored{script.mostly(history_ > 0 ? sequence_ : 0), record}));
    } else if (queue_) {
      Bytes bytes;
      wire::encode_record(place, record.info, record.info.metas, bytes);
      queue_->honest.push(bytes);
    }
  }

  static void lie_about(Layout& layout, Script& script) {
    const unsigned plane = script.below(kMaxPlanes);
    layout.offset.at(plane) = script.mostly(layout.offset.at(plane));
    layout.stride.at(plane) = script.mostly(layout.stride.at(plane));
  }

  void lend_as_stock(Script& script) {
    static const auto* const region =
        new std::shared_ptr<Region>(allocate_shared(Transport::Mmap, test_gpu(), {}, kRegionStep));
    wire::stock::Have have;
    if (script.below(4) == 3) {
      format_ = some_format(script);
      have.caps = StreamFormat(format_).cuda_caps();
    }
    have.layout = format_.device_layout();
    have.layout.size = script.mostly(have.layout.size);
    lie_about(have.layout, script);
    have.mapped_size = script.mostly(uint32_t{kRegionStep});
    have.allocation.mmap = true;
    send(wire::stock::encode(have));
    send(Bytes(1), {*region, &(*region)->handle().fd});
  }

  void end(Script& script) {
    wire::End end;
    end.reason = static_cast<wire::EndReason>(script.below(8));
    end.offered = script.mostly(sequence_);
    end.next_index = script.mostly(sequence_);
    send(kind_ == Kind::Stock ? wire::frame_message(Type::Eos) : wire::encode(end));
  }

  void report_progress(Script& script) {
    wire::Progress progress;
    progress.first = script.mostly(uint64_t{0});
    progress.count = script.mostly(sequence_ + 4);
    progress.finished = script.below(2) == 1;
    send(wire::encode(progress));
  }

  Channel channel_;
  Kind kind_;
  VideoFormat format_ = VideoFormat::make("NV12", 16, 8);
  std::optional<OpenQueue> queue_;
  uint64_t sent_ = 0;
  uint64_t region_ = 0;
  uint64_t sequence_ = 0;
  int64_t history_ = 0;
};

class ConsumerScene final : public Scene {
 public:
  explicit ConsumerScene(Script& script) {
    const auto kind = static_cast<Kind>(script.below(4));
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "there are fds");
    Channel channel{Fd(ends[0])};
    producer_.emplace(Fd(ends[1]), kind);

    SubscriberOptions options;
    options.delivery = kind == Kind::Lossless ? Delivery::Lossless : Delivery::Latest;
    options.max_held = 1;
    ProducerConnection::Setup setup{
        Address("@scripted"),
        {1, Transport::Host, StreamFormat(producer_->format()).cuda_caps(), wire::Offer{}},
        options.max_held,
        [](int) { return test_gpu(); },
        std::make_shared<ConsumerCounters>(),
        [] {}};
    if (kind == Kind::Store) {
      connection_ = store_ =
          std::make_shared<StoreConnection>(std::move(channel), std::move(setup));
    } else if (kind == Kind::Stock) {
      setup.greeting.offer.reset();
      setup.greeting.transport = Transport::Mmap;
      connection_ = feed_ =
          make_stock_live_connection(std::move(channel), std::move(setup), options);
    } else {
      connection_ = feed_ = make_native_live_connection(std::move(channel), std::move(setup),
                                                        options, doorbell_.writing_end());
    }
    connection_->start();
    if (feed_) feed_->join();
  }

  ConsumerScene(const ConsumerScene&) = delete;
  ConsumerScene& operator=(const ConsumerScene&) = delete;
  ~ConsumerScene() override { connection_->leave(); }

  void step(Script& script) override {
    const unsigned choice = script.below(8);
    if (choice < 5) {
      producer_->act(script);
    } else if (choice < 7) {
      if (!accepted([&] { read(script); }) && feed_) feed_->leave();
    } else if (!held_.empty()) {
      held_.pop_front();
    }
  }

 private:
  void read(Script& script) {
    Frame frame;
    if (store_) {
      store_->length(kNoWait);
      frame = store_->get(script.below(8), kNoWait);
    } else {
      frame = feed_->pull().received.frame;
      if (!frame && !feed_->has_frame()) feed_->prepare_to_sleep(true);
    }
    if (!frame) return;
    if (frame.format()->is_video()) {
      require_within(frame.format()->video(), frame.picture().layout, frame.offset_in_region(),
                     frame.picture().on_gpu ? kRegionStep : kRegionBytes);
    }
    held_.push_back(std::move(frame));
  }

  Doorbell doorbell_;
  std::optional<ScriptedProducer> producer_;
  std::shared_ptr<ProducerConnection> connection_;
  std::shared_ptr<LiveConnection> feed_;
  std::shared_ptr<StoreConnection> store_;
  std::deque<Frame> held_;
};

}  // namespace

std::unique_ptr<Scene> make_consumer_scene(Script& script) {
  return std::make_unique<ConsumerScene>(script);
}

}  // namespace cudaipc::fuzz
