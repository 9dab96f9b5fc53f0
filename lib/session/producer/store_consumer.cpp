#include <algorithm>

#include "base/limits.hpp"
#include "session/producer/native_consumer.hpp"

namespace cudaipc {
namespace {

// Where frames are never rewritten, a reader is told of this many at a time.
constexpr uint64_t kNeighbours = 256;
constexpr size_t kNeighbourBytes = size_t{256} << 10;

// A consumer that asks for frames of the history by index.
class StoreConsumer final : public NativeConsumer {
 public:
  StoreConsumer(StreamState& stream, Channel& channel, int pid, const wire::Hello& hello)
      : NativeConsumer(stream, channel, pid, hello, {}) {
    if (stream.history_limit == 0) {
      throw Error(Errc::Refused, "It keeps no frames by index. Set history on the sink.");
    }
    wire::Welcome welcome;
    welcome.history = stream.history_limit;
    channel.send(wire::encode(welcome));
    send_progress();
  }

  void on_message(const wire::Message& message) override {
    if (message.type == wire::Type::Await) {
      awaited_ = wire::decode<wire::Await>(message.payload).value;
    } else if (message.type == wire::Type::Fetch) {
      if (wanted_.size() > limits::kMaxHeld) throw_malformed("it asks for too many frames at once");
      wanted_.push_back(wire::decode<wire::Fetch>(message.payload).value);
    } else if (message.type == wire::Type::Release) {
      if (!has_ended()) release(wire::decode<wire::Release>(message.payload).value);
    } else {
      NativeConsumer::on_message(message);
    }
  }

  void service() override {
    while (is_active() && channel_.unsent_bytes() == 0) {
      if (awaited_ && (stream_.announced > *awaited_ || stream_.finished)) {
        awaited_.reset();
        send_progress();
      } else if (!wanted_.empty() && answer(wanted_.front())) {
        wanted_.pop_front();
      } else {
        break;
      }
    }
  }

  [[nodiscard]] bool is_safe_from_exit() const override { return !exit_would_spoil_held_frames(); }

 private:
  [[nodiscard]] uint64_t first_index() const { return stream_.announced - stream_.history.size(); }

  void send_progress() {
    send(wire::encode(wire::Progress{first_index(), stream_.announced, stream_.finished}));
  }

  bool answer(uint64_t index) {
    if (index < first_index() || index >= stream_.announced) {
      send_progress();
      return true;
    }
    if (!lend(index)) return false;
    if (stream_.history_limit > 0) return true;

    const uint64_t block = std::max(index / kNeighbours * kNeighbours, first_index());
    const uint64_t block_end = std::min(block + kNeighbours, stream_.announced);
    for (uint64_t other = block; other < block_end; ++other) {
      if (channel_.unsent_bytes() > kNeighbourBytes) break;
      if (other >= described_.size() || !described_[other]) lend(other);
    }
    return true;
  }

  bool lend(uint64_t index) {
    const FrameRef& frame = stream_.history[index - first_index()];
    if (!introduce(*frame)) return false;
    wire::Stored stored{0, {place_of(*frame, 0), frame->info}};
    if (stream_.history_limit > 0) {
      stored.loan = ledger_.offered() + 1;
      ledger_.offer(frame);
      ledger_.hand_over(stored.loan, frame);
      check_loan_limit();
    } else {
      described_.resize(stream_.announced);
      described_[index] = true;
    }
    send(wire::encode(stored));
    return true;
  }

  std::optional<uint64_t> awaited_;
  std::deque<uint64_t> wanted_;
  std::vector<bool> described_;
};

}  // namespace

std::unique_ptr<ConsumerConnection> make_store_consumer(StreamState& stream, Channel& channel,
                                                        int pid, const wire::Hello& hello) {
  return std::make_unique<StoreConsumer>(stream, channel, pid, hello);
}

}  // namespace cudaipc
