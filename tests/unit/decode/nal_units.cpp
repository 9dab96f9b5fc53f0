#include "bitstream/nal_units.hpp"

#include "support.hpp"

using namespace cudaipc::decode;
using namespace std::string_literals;

namespace {

std::string annex_b(std::initializer_list<std::string> units) {
  std::string bytes;
  for (const std::string& unit : units) bytes += "\0\0\1"s + unit;
  return bytes;
}

}  // namespace

TEST_CASE("an H.264 packet is disposable only if all of it is") {
  const NalSyntax avc;
  const std::string unreferenced = "\x01\xa0"s;
  CHECK(avc.inspect(annex_b({unreferenced})).is_disposable);
  CHECK_FALSE(avc.inspect(annex_b({"\x41\xc0"s})).is_disposable);
  CHECK_FALSE(avc.inspect(annex_b({"\x68\xce"s, unreferenced})).is_disposable);
}

TEST_CASE("both fields of an H.264 packet are counted, and further slices are not") {
  const NalSyntax avc;
  CHECK(avc.inspect(annex_b({"\x65\xb0"s, "\x65\x4c"s})).pictures == 1);
  CHECK(avc.inspect(annex_b({"\x65\xb0"s, "\x41\xc0"s})).pictures == 2);
}

TEST_CASE("an HEVC picture that a higher temporal layer may refer to is not disposable") {
  const std::string lowest_layer = annex_b({"\x00\x01\x80"s});
  CHECK(NalSyntax{.is_hevc = true}.inspect(lowest_layer).is_disposable);
  CHECK_FALSE(
      NalSyntax{.is_hevc = true, .highest_temporal_id = 1}.inspect(lowest_layer).is_disposable);
}

TEST_CASE("a unit that is longer than its packet is malformed, unless only the head was read") {
  const NalSyntax avc{.length_bytes = 4};
  const std::string packet = "\0\0\0\x09\x65\xb0"s;
  CHECK(avc.inspect(packet).is_malformed);
  CHECK(avc.inspect(packet, true).is_key);
}

TEST_CASE("a parameter set replaces only the one with its own id") {
  ParameterSets sets(false);
  const std::string sps = "\x67\x64\x01\x1f\x80"s;
  CHECK(sets.take_packet(annex_b({"\x68\xc1"s, "\x68\x41"s, sps})));
  CHECK_FALSE(sets.take_packet(annex_b({sps})));
  CHECK(sets.take_packet(annex_b({"\x68\xc2"s})));
  CHECK(sets.annex_b() == annex_b({sps, "\x68\xc2"s, "\x68\x41"s}));
  CHECK(sets.sequence_changes() == 1);
}
