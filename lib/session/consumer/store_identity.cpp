#include "session/consumer/store_identity.hpp"

#include <charconv>

#include "base/byte_codec.hpp"

namespace cudaipc {
namespace {

// Identities are kept in pickles, so the text of this version must stay readable.
constexpr uint8_t kTextVersion = 1;

[[noreturn]] void throw_changed(const std::string& address, const std::string& difference) {
  throw Error(Errc::StreamChanged,
              "The producer at " + address + " has restarted with another video: " + difference +
                  ". Serve the first video there again, or open a new reader for this one.");
}

}  // namespace

std::string StoreIdentity::to_text() const {
  if (stream == 0) return {};
  Bytes bytes;
  ByteWriter{bytes}(kTextVersion, stream, length.value_or(kNone), caps, content_id);
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const std::byte byte : bytes) {
    text +=
        {kDigits[std::to_integer<size_t>(byte) >> 4], kDigits[std::to_integer<size_t>(byte) & 15]};
  }
  return text;
}

StoreIdentity StoreIdentity::from_text(std::string_view text) {
  StoreIdentity identity;
  if (text.empty()) return identity;
  try {
    Bytes bytes;
    for (; !text.empty(); text.remove_prefix(2)) {
      uint8_t byte = 0;
      if (text.size() < 2 ||
          std::from_chars(&text[0], &text[1] + 1, byte, 16).ptr != &text[1] + 1) {
        throw_malformed("it is not hexadecimal");
      }
      bytes.push_back(std::byte{byte});
    }
    uint8_t version = 0;
    uint64_t length = 0;
    ByteReader{bytes}(version, identity.stream, length, identity.caps, identity.content_id);
    if (version != kTextVersion) throw_malformed("its version is unknown");
    if (length != kNone) identity.length = length;
    return identity;
  } catch (const Error&) {
    throw Error(Errc::InvalidArgument,
                "The expected identity is not one that a store gave. Pass it on unchanged.");
  }
}

bool StoreIdentity::accepts(const StoreIdentity& other, const FrameSource::Range& range,
                            const std::string& address) const {
  if (stream == 0 || stream == other.stream) return true;
  const bool both_have_ids = !content_id.empty() && !other.content_id.empty();
  if (both_have_ids && content_id != other.content_id) {
    throw_changed(address, "its content id was \"" + printable(content_id) + "\" and is now \"" +
                               printable(other.content_id) + "\"");
  }
  if (!length) return true;
  if (caps != other.caps) {
    throw_changed(address,
                  "its caps were " + printable(caps) + " and are now " + printable(other.caps));
  }
  if (range.count > *length || (range.finished && range.count != *length)) {
    throw_changed(address, "it had " + std::to_string(*length) + " frames and now has " +
                               (range.finished ? "" : "at least ") + std::to_string(range.count));
  }
  // Without ids, only the length is left to tell them apart, and that is known at the end.
  return both_have_ids || range.finished;
}

}  // namespace cudaipc
