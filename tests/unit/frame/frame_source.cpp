#include <sys/socket.h>
#include <unistd.h>

#include "frame_source_contract.hpp"
#include "session/consumer/store.hpp"
#include "session/consumer/store_connection.hpp"
#include "session/producer/consumer_connection.hpp"
#include "session/producer/publisher.hpp"

namespace cudaipc::test {
namespace {

std::shared_ptr<SlotPool> make_shared_pool() {
  SlotPool::Options options;
  options.allocate = [count = uint64_t{0}](uint64_t size) mutable {
    return allocate_shared(Transport::Host, nullptr, {1, ++count}, size);
  };
  return std::make_shared<SlotPool>(std::move(options));
}

class HistoryFixture {
 public:
  explicit HistoryFixture(int64_t kept) : history_(kept, "\"test\"") {}

  FrameSource& source() { return history_; }
  void finish() { history_.set_finished(true); }

  void add_frames(uint64_t count) {
    for (; count > 0; --count) {
      auto frame = std::make_shared<PublishedFrame>();
      frame->format = format_;
      frame->layout = format_->layout(false);
      frame->slot = pool_->acquire(frame->layout.size);
      frame->info.index = history_.count();
      fill_frame(frame->slot->data(), frame->info.index);
      history_.append(frame);
    }
  }

 private:
  FormatRef format_ = std::make_shared<StreamFormat>(contract_format());
  std::shared_ptr<SlotPool> pool_ = make_shared_pool();
  History history_;
};

class StoreFixture {
 public:
  explicit StoreFixture(int64_t kept)
      : publisher_(options_for(kept)), store_({address(), 64, -1, {}, {}}) {
    publisher_.set_format(contract_format());
  }

  FrameSource& source() { return store_; }
  void finish() { publisher_.finish(); }

  void add_frames(uint64_t count) {
    for (; count > 0; --count) {
      OutgoingFrame frame;
      frame.layout = publisher_.layout_for(contract_format());
      frame.slot = publisher_.acquire(frame.layout.size, kForever);
      fill_frame(frame.slot->data(), next_index_++);
      publisher_.publish(std::move(frame));
    }
  }

 private:
  static std::string address() { return "@cudaipc-contract-" + std::to_string(getpid()); }

  static PublisherOptions options_for(int64_t kept) {
    PublisherOptions options;
    options.address = address();
    options.history = kept;
    options.memory_budget = 64 << 20;
    return options;
  }

  Publisher publisher_;
  Store store_;
  uint64_t next_index_ = 0;
};

// A history in which frame 1 cannot be made, as a damaged file's frame cannot.
class DamagedSource final : public FrameSource {
 public:
  explicit DamagedSource(FrameSource& whole) : whole_(whole) {}

  FormatRef format() override { return whole_.format(); }
  Range range() override { return whole_.range(); }
  [[nodiscard]] bool keeps_every_frame() const override { return whole_.keeps_every_frame(); }
  void set_listener(std::function<void()> /*listener*/) override {}

  std::unique_ptr<FrameRequest> request(std::span<const uint64_t> indices) override {
    struct Request final : FrameRequest {
      std::unique_ptr<FrameRequest> whole;
      std::optional<FrameResult> take(size_t position) override {
        auto result = whole->take(position);
        if (result && is_frame(*result, 1)) return Error(Errc::FrameFailed, "It is damaged.");
        return result;
      }
    };
    auto request = std::make_unique<Request>();
    request->whole = whole_.request(indices);
    return request;
  }

 private:
  FrameSource& whole_;
};

// A real reader of a DamagedSource, whose producer's end is driven by the test's thread.
class DamagedStore {
 public:
  DamagedStore(int64_t kept, uint64_t features) : frames_(kept), context_("@test", kept) {
    frames_.add_frames(3);
    frames_.finish();
    context_.served = &damaged_;
    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    channel_.emplace(Fd(ends[0]));
    const wire::Greeting greeting{1, Transport::Host, contract_format().cuda_caps(),
                                  wire::Offer{1, features | wire::kFeatureMoreFormats, 1, {}}};
    reader = std::make_shared<StoreConnection>(
        Channel(Fd(ends[1])),
        ProducerConnection::Setup{
            context_.address, greeting, 8, {}, std::make_shared<ConsumerCounters>(), [] {}});
    reader->start();
  }

  // Throws what the producer would evict the reader for.
  FrameResult take(FrameRequest& request, size_t position) {
    for (const Deadline deadline = Clock::now() + kWatchdog; Clock::now() < deadline;) {
      if (auto result = request.take(position)) return std::move(*result);
      wait_until_readable(channel_->fd(), Clock::now() + std::chrono::milliseconds(1));
      channel_->receive([this](const wire::Message& message) {
        received.push_back(message.type);
        if (consumer_) {
          consumer_->on_message(message);
        } else {
          consumer_ = make_store_consumer(context_, *channel_, 1,
                                          wire::decode<wire::Hello>(message.payload));
        }
        return true;
      });
      if (consumer_) consumer_->service();
    }
    FAIL("no result came");
    return Frame();
  }

  std::shared_ptr<StoreConnection> reader;
  std::vector<wire::Type> received;

 private:
  HistoryFixture frames_;
  DamagedSource damaged_{frames_.source()};
  ProducerContext context_;
  std::optional<Channel> channel_;
  std::unique_ptr<ConsumerConnection> consumer_;
};

}  // namespace

TEST_CASE_TEMPLATE_INVOKE(frame_source_contract, HistoryFixture, StoreFixture);

TEST_CASE("a frame that a served source cannot make fails alone, as often as it is asked for") {
  for (const int64_t kept : {-1, 10}) {
    CAPTURE(kept);
    DamagedStore store(kept, wire::kAllFeatures);
    // More rounds than the reader has loans, so that a failure which kept one would stop it.
    for (int round = 0; round < 20; ++round) {
      const auto request = store.reader->request(std::vector<uint64_t>{0, 1, 2});
      CHECK(is_frame(store.take(*request, 0), 0));
      const FrameResult failed = store.take(*request, 1);
      REQUIRE(is_error(failed, Errc::FrameFailed));
      CHECK(std::string_view(std::get<Error>(failed).what()).ends_with("It is damaged."));
      CHECK(is_frame(store.take(*request, 2), 2));
    }
    if (kept > 0) CHECK(std::ranges::count(store.received, wire::Type::FetchMany) == 20);
  }
}

TEST_CASE("peers without the feature use single fetches, and a failed frame ends the connection") {
  DamagedStore store(10, 0);
  const auto good = store.reader->request(std::vector<uint64_t>{0, 2});
  CHECK(is_frame(store.take(*good, 0), 0));
  CHECK(is_frame(store.take(*good, 1), 2));
  CHECK(std::ranges::count(store.received, wire::Type::FetchMany) == 0);
  const auto bad = store.reader->request(std::vector<uint64_t>{1});
  CHECK(error_of([&] { store.take(*bad, 0); }) == Errc::Evicted);
}

}  // namespace cudaipc::test
