// The input is what arrives on a socket. Whatever decodes must encode to bytes that decode the
// same.
#include <optional>

#include "base/limits.hpp"
#include "bounds.hpp"
#include "format/meta_list.hpp"
#include "format/meta_records.hpp"
#include "targets.hpp"
#include "wire/native.hpp"
#include "wire/stock.hpp"

namespace cudaipc::fuzz {
namespace {

using wire::Message;
using wire::Type;

template <typename Decode, typename Encode>
auto round_trip(const Message& message, const Decode& decode, const Encode& encode) {
  auto value = decode(message);
  Bytes once = encode(value);
  if (message.type == Type::HaveMmapData) once.emplace_back();
  const bool again = accepted([&] {
    Bytes twice = encode(decode(wire::first_message(once).value()));
    if (message.type == Type::HaveMmapData) twice.emplace_back();
    require(once == twice, "a message survives a round trip");
  });
  require(again, "what was encoded can be decoded");
  return value;
}

template <typename Body>
Body decoded(const Message& message) {
  return round_trip(
      message, [](const Message& each) { return wire::decode<Body>(each.payload); },
      [](const Body& body) { return wire::encode(body); });
}

// Goes on from each message to what a consumer would do with it.
class Stream {
 public:
  void read_native(const Message& message) {
    switch (message.type) {
      case Type::Config:
        return read_greeting(message);
      case Type::Hello:
        return show(decoded<wire::Hello>(message).program);
      case Type::Welcome:
        return (void)decoded<wire::Welcome>(message);
      case Type::Report:
        return show(decoded<PublisherStats>(message).caps);
      case Type::Format:
        return adopt(decoded<wire::Format>(message).caps);
      case Type::Region:
        return (void)decoded<wire::Region>(message);
      case Type::Event:
        return show(decoded<Event>(message).text);
      case Type::Metas:
        return read_metas(decoded<wire::Metas>(message).bytes);
      case Type::End:
        return show(decoded<wire::End>(message).text);
      case Type::Progress:
        return (void)decoded<wire::Progress>(message);
      case Type::Stored:
        return read_record(decoded<wire::Stored>(message).record);
      case Type::Locate:
        return (void)decoded<wire::Locate>(message);
      case Type::Pin:
        return (void)decoded<wire::Pin>(message);
      case Type::Span:
        return (void)decoded<wire::Span>(message);
      case Type::Retire:
        return (void)decoded<wire::Retire>(message);
      default:
        return read_record(wire::decode<wire::FrameRecord>(message.payload));
    }
  }

  void read_stock(const Message& message) {
    if (message.type == Type::Config) {
      read_greeting(message);
    } else if (message.type == Type::HaveData || message.type == Type::HaveMmapData) {
      const auto have = round_trip(message, wire::stock::decode_have, wire::stock::encode);
      if (!have.caps.empty()) adopt(have.caps);
      place(have.layout);
      read_metas(have.metas);
    } else {
      round_trip(message, wire::stock::decode_release, wire::stock::encode_release);
    }
  }

 private:
  void read_greeting(const Message& message) {
    const auto greeting = round_trip(
        message, [](const Message& each) { return wire::decode_greeting(each.payload); },
        [](const wire::Greeting& each) { return wire::encode(each); });
    adopt(greeting.caps);
  }

  void adopt(const std::string& caps) {
    format_ = VideoFormat::from_caps(caps);
    for (const Layout& ours :
         {format_->device_layout(), format_->host_layout(), format_->compact_layout()}) {
      require_within(*format_, ours, 0, ours.size);
    }
  }

  void place(const Layout& layout) const {
    if (format_ && format_->fits(layout)) require_within(*format_, layout, 0, layout.size);
  }

  void read_record(const wire::FrameRecord& record) const {
    place(record.place.layout);
    read_metas(record.info.metas);
  }

  static void read_metas(const Bytes& metas) {
    size_t total = 0;
    for (const MetaRecord& record : split_metas(metas)) {
      total += record.whole.size();
      show(record.structure_text().value_or(record.name));
    }
    require(total == metas.size(), "the records of a frame's metas cover them exactly");
    MetaArena arena;
    read_meta_list(metas, arena);
    require(metas_as_text(metas).value_or(Bytes{}).size() <= limits::kMetaBytes,
            "metas stay within their limit as text");
  }

  static void show(std::string_view text) {
    for (const char byte : printable(text)) {
      require(static_cast<unsigned char>(byte) >= ' ', "printable text has no controls");
    }
  }

  std::optional<VideoFormat> format_;
};

void read_all(Input input, void (Stream::*read)(const Message&)) {
  Stream stream;
  accepted([&] {
    while (const auto message = wire::first_message(input)) {
      require(message->wire_size <= input.size(), "a message lies within what has arrived");
      input = input.subspan(message->wire_size);
      // In memory of its own, where ASan sees a read past its end.
      const Bytes payload(message->payload.begin(), message->payload.end());
      accepted([&] { (stream.*read)({message->type, payload, message->wire_size}); });
    }
  });
}

}  // namespace

void native(Input input) {
  read_all(input, &Stream::read_native);
}

void stock(Input input) {
  read_all(input, &Stream::read_stock);
}

}  // namespace cudaipc::fuzz
