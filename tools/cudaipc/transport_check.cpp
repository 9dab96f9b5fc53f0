#include "cudaipc/transport_check.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "common/child.hpp"
#include "cudaipc/host_frame.hpp"
#include "session/producer/publisher.hpp"

namespace cudaipc::command {
namespace {

using Verdict = TransportCheck::Verdict;

constexpr int64_t kTimeoutMs = 30000;

// Each process answers in one line: a mark, and after a bad one the reason.
constexpr char kGood = '+';
constexpr char kUnavailable = '?';
constexpr char kBad = '-';

void answer(char mark, const std::string& reason = {}) {
  std::printf("%c%s\n", mark, printable(reason).c_str());
  std::fflush(stdout);
}

// Rows of this width have no padding on the host, so every byte is a pixel's.
VideoFormat pattern_format() {
  return VideoFormat::make("RGBA", 640, 480);
}

// It holds no zero, and no two neighbouring rows are alike.
Bytes pattern() {
  Bytes bytes(pattern_format().host_layout().size);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(1 + i % 251);
  return bytes;
}

void publish_pattern(Publisher& publisher) {
  const VideoFormat format = pattern_format();
  publisher.set_format(format);
  OutgoingFrame frame;
  frame.layout = publisher.layout_for(format);
  frame.slot = publisher.acquire(frame.layout.size, kForever);
  Bytes pixels = pattern();
  copy_now(
      format, {.base = pixels.data(), .on_gpu = false, .layout = format.host_layout()},
      {.base = frame.slot->data(), .on_gpu = publisher.gpu() != nullptr, .layout = frame.layout},
      publisher.gpu().get());
  publisher.publish(std::move(frame));
}

void read_answer(tools::Child& child, const std::string& role, TransportCheck& result) {
  const auto line = child.read_line(deadline_after_ms(kTimeoutMs));
  result.verdict = Verdict::Failed;
  if (!line || line->empty()) {
    result.reason = "The " + role + " " + (child.output_ended() ? child.wait() : "hung") + ".";
    return;
  }
  result.reason = line->substr(1);
  if (line->front() == kGood) result.verdict = Verdict::Works;
  if (line->front() == kUnavailable) result.verdict = Verdict::Unavailable;
}

}  // namespace

TransportCheck check_transport(Transport transport) {
  TransportCheck result;
  result.transport = transport;
  const std::string address = tools::private_address();
  tools::Child producer({kCheckProducer, address, name_of(transport)});
  read_answer(producer, "producer", result);
  if (result.verdict == Verdict::Works) {
    tools::Child consumer({kCheckConsumer, address});
    read_answer(consumer, "consumer", result);
  }
  return result;
}

int produce_check_picture(const std::string& address, const std::string& transport_name) {
  tools::end_with_parent();
  try {
    PublisherOptions options;
    options.address = address;
    for (const Transport transport : {Transport::Mmap, Transport::Legacy}) {
      if (transport_name != name_of(transport)) continue;
      options.gpu = Gpu::primary(0);
      options.transport = choose_transport(transport, options.gpu).transport;
    }
    Publisher publisher(options);
    publish_pattern(publisher);
    answer(kGood);
    pause();  // The parent kills this process when it has its answer.
  } catch (const Error& error) {
    answer(error.code() == Errc::Unavailable ? kUnavailable : kBad, error.what());
  }
  return 0;
}

int consume_check_picture(const std::string& address) {
  tools::end_with_parent();
  try {
    const Bytes pixels = fetch_first_frame(address, kTimeoutMs / 2).pixels;
    if (pixels == pattern()) {
      answer(kGood);
    } else if (std::ranges::all_of(pixels, [](std::byte each) { return each == std::byte{0}; })) {
      answer(kBad, "The driver reported success, but the consumer saw only zeros.");
    } else {
      answer(kBad, "The driver reported success, but the consumer saw wrong pixels.");
    }
  } catch (const std::exception& error) {
    answer(kBad, error.what());
  }
  return 0;
}

}  // namespace cudaipc::command
