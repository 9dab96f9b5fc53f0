// Messages to and from bytes. Released programs speak what wire-v1.txt holds, so a line there may
// be added but never changed.
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <sstream>

#include "base/limits.hpp"
#include "format/meta_records.hpp"
#include "support.hpp"
#include "wire/native.hpp"
#include "wire/stock.hpp"

namespace cudaipc::test {
namespace {

using namespace wire;

// A name at the start of a line, and then hex, which may go on in indented lines.
std::map<std::string, Bytes> read_references() {
  const char* path = std::getenv("CUDAIPC_WIRE_REFERENCES");
  REQUIRE_MESSAGE(path != nullptr, "run this through ./run unit");
  std::ifstream file(path);
  std::map<std::string, Bytes> references;
  std::string name;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line.substr(0, line.find('#')));
    if (!line.starts_with(' ')) words >> name;
    for (std::string word; words >> word;) {
      for (size_t at = 0; at < word.size(); at += 2) {
        references[name].push_back(static_cast<std::byte>(std::stoi(word.substr(at, 2), {}, 16)));
      }
    }
  }
  return references;
}

struct Sample {
  Bytes encoded;
  std::function<Bytes(const Message&)> decode_and_encode;
};

template <typename Body>
Sample sample(const Body& body) {
  return {encode(body),
          [](const Message& message) { return encode(decode<Body>(message.payload)); }};
}

Sample sample(const Greeting& greeting) {
  return {encode(greeting), [](const Message& m) { return encode(decode_greeting(m.payload)); }};
}

Sample sample(const stock::Have& have) {
  return {stock::encode(have),
          [](const Message& m) { return stock::encode(stock::decode_have(m)); }};
}

Sample sample(const stock::Allocation& allocation) {
  return {stock::encode_release(allocation),
          [](const Message& m) { return stock::encode_release(stock::decode_release(m)); }};
}

Sample sample(Type type) {
  return {frame_message(type), [](const Message& m) { return frame_message(m.type); }};
}

Bytes some_metas() {
  Bytes metas;
  append_structure_meta(metas, "M", "M, a=1;");
  return metas;
}

FrameRecord some_record() {
  return {{1, 2, 3, 4, {5, {6, 7, 8, 9}, {10, 11, 12, 13}}, false},
          {14, 15, 16, 17, 18, 19, 20, 21, some_metas()}};
}

// No two fields of a message have the same value, so that a swap shows.
std::map<std::string, Sample> samples() {
  const LegacyHandle handle{std::byte{0xaa}, std::byte{0xbb}};
  const stock::Allocation by_handle{false, handle, 0};
  const stock::Allocation by_fd{true, {}, 9};
  const Layout layout{2, {5, 6, 7, 8}, {4, 4, 4, 4}};
  const ConsumerStats consumer{9, "p", true, Delivery::Store, 10, 11, 12, 13, 14};
  FrameRecord sourced = some_record();
  sourced.info.source = {23, 24};
  return {
      {"greeting", sample(Greeting{7, Transport::Host, "caps", Offer{1, 2, 4, {5, 6}}})},
      {"hello", sample(Hello{1, 2, Delivery::Store, 3, 4, 5, true, "name"})},
      {"inspect", sample(Type::Inspect)},
      {"wake", sample(Type::Wake)},
      {"leave", sample(Type::Leave)},
      {"unmapped", sample(Unmapped{1})},
      {"await", sample(Await{2})},
      {"fetch", sample(Fetch{3})},
      {"release", sample(Release{4})},
      {"welcome", sample(Welcome{1, 2, 3, 4, -1})},
      {"report",
       sample(PublisherStats{Transport::Host, "caps", true, 1, 2, 3, 4, 5, 6, 7, 8, {consumer}})},
      {"format", sample(Format{"caps"})},
      {"region", sample(Region{1, 2, handle})},
      {"retire", sample(Retire{1})},
      {"event", sample(Event{1, "key", "text"})},
      {"metas", sample(Metas{some_metas()})},
      {"end", sample(End{EndReason::Evicted, 1, 2, "why"})},
      {"resume", sample(Type::Resume)},
      {"progress", sample(Progress{2, 3, true})},
      {"stored", sample(Stored{22, some_record()})},
      {"greeting-with-stream-info",
       sample(Greeting{7, Transport::Host, "caps", Offer{1, 7, 4, {5, 6}, -8, "id", "first"}})},
      {"fetch-many", sample(FetchMany{{1, 2}})},
      {"fetch-failed", sample(FetchFailed{1, "why"})},
      {"locate", sample(Locate{1, 2})},
      {"pin", sample(Pin{1, {2, 3}})},
      {"unpin", sample(Unpin{1})},
      {"fetch-pinned", sample(FetchPinned{2})},
      {"span", sample(Span{1, {2, 3}})},
      {"report-with-activity",
       sample(PublisherStats{Transport::Host, "", true, 1, 2, 3, 4, 5, 6, 7, 8, {}, {{9, 2.0}}})},
      {"stored-with-source", sample(Stored{22, sourced})},
      {"stock-config", sample(Greeting{7, Transport::Mmap, "caps", {}})},
      {"stock-need-data", sample(Type::NeedData)},
      {"stock-have-data", sample(stock::Have{1, layout, 3, by_handle, "caps", {}})},
      {"stock-read-done", sample(Type::ReadDone)},
      {"stock-release-data", sample(by_handle)},
      {"stock-have-mmap-data", sample(stock::Have{1, layout, 3, by_fd, "", some_metas()})},
      {"stock-release-mmap-data", sample(by_fd)},
      {"stock-eos", sample(Type::Eos)},
      {"stock-fin", sample(Type::Fin)},
  };
}

// With the byte that carries stock's fd.
Bytes as_sent(Bytes message) {
  if (static_cast<Type>(message.at(0)) == Type::HaveMmapData) message.emplace_back();
  return message;
}

// `make` gives a message with this much in it.
template <typename Make>
void check_limit(uint64_t limit, const Make& make) {
  CAPTURE(limit);
  for (const uint64_t amount : {limit, limit + 1}) {
    const Sample made = sample(make(amount));
    const auto error =
        error_of([&] { made.decode_and_encode(first_message(as_sent(made.encoded)).value()); });
    CHECK((amount == limit ? !error : error == Errc::Protocol));
  }
}

}  // namespace

TEST_CASE("the encoders reproduce version 1's messages, and the decoders read them") {
  const auto references = read_references();
  CHECK(references.size() == samples().size() + 1);
  for (const auto& each : samples()) {
    CAPTURE(each.first);
    const Bytes& reference = references.at(each.first);
    CHECK((each.second.encoded == reference));
    CHECK((each.second.decode_and_encode(first_message(as_sent(reference)).value()) == reference));
  }
  const Bytes& reference = references.at("record");
  for (const FrameRecord& record : {some_record(), decode<FrameRecord>(reference)}) {
    Bytes encoded;
    encode_record(record.place, record.info, record.info.metas, encoded);
    CHECK((encoded == reference));
  }
}

TEST_CASE("a message waits until all of it is there, and may grow at its end but not shrink") {
  for (const auto& each : samples()) {
    CAPTURE(each.first);
    const Bytes sent = as_sent(each.second.encoded);
    for (size_t size = 0; size < sent.size(); ++size) {
      REQUIRE_FALSE(first_message(std::span(sent).first(size)));
    }
    const Message whole = first_message(sent).value();
    CHECK(whole.wire_size == sent.size());
    Bytes longer(whole.payload.begin(), whole.payload.end());
    longer.resize(longer.size() + 5, std::byte{0xff});
    CHECK((each.second.decode_and_encode({whole.type, longer}) == each.second.encoded));
    if (each.first.starts_with("greeting")) continue;  // Without its offer, it is stock's.
    const size_t optional = each.first.ends_with("activity") ? sizeof(Activity)
                            : each.first.ends_with("source") ? sizeof(FrameId)
                                                             : 0;
    for (size_t size = 0; size < whole.payload.size() - optional; ++size) {
      const Message cut{whole.type, whole.payload.first(size)};
      REQUIRE(error_of([&] { each.second.decode_and_encode(cut); }) == Errc::Protocol);
    }
  }
}

TEST_CASE("each limit is accepted, and one more is refused") {
  check_limit(limits::kFetches, [](size_t size) { return FetchMany{std::vector<uint64_t>(size)}; });
  using namespace limits;
  const auto text = [](uint64_t size) { return std::string(size, 'a'); };
  const auto hello = [](uint32_t version, uint32_t queued, uint32_t held, std::string name = {}) {
    return Hello{version, 0, Delivery::Latest, queued, held, 0, false, std::move(name)};
  };
  check_limit(kVersion, [&](uint32_t n) { return hello(n, 1, 1); });
  check_limit(kBufferSize, [&](uint32_t n) { return hello(1, n, 1); });
  check_limit(kMaxHeld, [&](uint32_t n) { return hello(1, 1, n); });
  check_limit(kProgramBytes, [&](uint64_t n) { return hello(1, 1, 1, text(n)); });
  check_limit(kCapsBytes, [&](uint64_t n) { return Format{text(n)}; });
  check_limit(kCapsBytes, [&](uint64_t n) { return Greeting{1, Transport::Mmap, text(n), {}}; });
  check_limit(kCapsBytes, [&](uint64_t n) { return stock::Have{0, {}, 0, {}, text(n), {}}; });
  check_limit(kRegionBytes, [&](uint64_t n) { return Region{1, n, {}}; });
  check_limit(kEventBytes, [&](uint64_t n) { return Event{1, {}, text(n)}; });
  check_limit(kTextBytes, [&](uint64_t n) { return Event{1, text(n), {}}; });
  check_limit(kTextBytes, [&](uint64_t n) { return End{EndReason::Failed, 0, 0, text(n)}; });
  check_limit(kMetaBytes, [&](uint64_t n) { return Metas{Bytes(n)}; });
  check_limit(kMetaBytes, [&](uint64_t n) { return stock::Have{0, {}, 0, {}, {}, Bytes(n)}; });
  check_limit(kMetaBytes, [&](uint64_t n) {
    Stored stored;
    stored.record.info.metas.resize(n);
    return stored;
  });
}

TEST_CASE("a header that is too large or has the wrong magic is refused before its payload") {
  Bytes header = frame_message(Type::Event, Bytes(limits::kMessageBytes));
  header.resize(9);
  CHECK_FALSE(first_message(header));
  for (const size_t at : {1, 5}) {
    Bytes spoilt = header;
    spoilt.at(at) ^= std::byte{1};
    CHECK(error_of([&] { first_message(spoilt); }) == Errc::Protocol);
  }
}

TEST_CASE("metas split into their records, and broken framing is refused") {
  Bytes metas = some_metas();
  append_structure_meta(metas, "N", "Not the same name;");
  const auto records = split_metas(metas);
  REQUIRE(records.size() == 2);
  CHECK((records[0].structure_text() == "M, a=1;"));
  CHECK_FALSE(records[1].structure_text());
  for (const size_t at : {3, 7, 9}) {  // The record's size, the name's, and the NUL after it.
    Bytes spoilt = metas;
    spoilt.at(at) = std::byte{0xff};
    CHECK(error_of([&] { split_metas(spoilt); }) == Errc::Protocol);
  }
}

}  // namespace cudaipc::test
