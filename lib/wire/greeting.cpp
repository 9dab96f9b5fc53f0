#include "wire/greeting.hpp"

#include "base/limits.hpp"

namespace cudaipc::wire {
namespace {

constexpr std::string_view kOfferMark = "CUDAIPC+";

}  // namespace

Bytes encode(const Greeting& greeting) {
  Bytes payload;
  ByteWriter writer(payload);
  writer(greeting.pid, int32_t{greeting.transport == Transport::Mmap ? 1 : 0});
  writer.raw(greeting.caps.c_str(), greeting.caps.size() + 1);
  if (const auto& offer = greeting.offer) {
    writer.raw(kOfferMark.data(), kOfferMark.size());
    writer(offer->version, offer->features, greeting.transport, offer->stream, offer->gpu);
    if ((offer->features & kFeatureStreamInfo) != 0)
      writer(offer->clock_offset, offer->content_id, offer->first_caps);
  }
  return frame_message(Type::Config, payload);
}

Greeting decode_greeting(std::span<const std::byte> payload) {
  Greeting greeting;
  ByteReader reader(payload);
  int32_t uses_mmap = 0;
  reader(greeting.pid, uses_mmap);
  greeting.transport = uses_mmap != 0 ? Transport::Mmap : Transport::Legacy;

  const size_t caps_size = as_text(reader.rest()).find('\0');
  if (caps_size > limits::kCapsBytes) throw_malformed("the caps have no end within their limit");
  greeting.caps = as_text(reader.raw(caps_size));
  reader.raw(1);
  if (!as_text(reader.rest()).starts_with(kOfferMark)) return greeting;

  reader.raw(kOfferMark.size());
  Offer& offer = greeting.offer.emplace();
  reader(offer.version, offer.features, greeting.transport, offer.stream, offer.gpu);
  if ((offer.features & kFeatureStreamInfo) != 0)
    reader(offer.clock_offset, offer.content_id, offer.first_caps);
  if (offer.content_id.size() > limits::kTextBytes || offer.first_caps.size() > limits::kCapsBytes)
    throw_malformed("the greeting has a text that is past its limit");
  if (offer.version == 0 || offer.stream == 0)
    throw_malformed("the greeting has no version or stream");
  if (greeting.transport != Transport::Legacy && greeting.transport != Transport::Mmap &&
      greeting.transport != Transport::Host) {
    throw_malformed("the greeting names an unknown transport");
  }
  return greeting;
}

}  // namespace cudaipc::wire
