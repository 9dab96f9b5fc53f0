#include "base/error.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace cudaipc {
namespace {

constexpr size_t kPrintableBytes = 1024;

// The length of the printable UTF-8 character that `text` begins with, or 0.
size_t printable_character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  size_t length = 2;
  if (lead >= 0xe0) length = lead >= 0xf0 ? 4 : 3;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t point = lead & (0xffU >> (length + 1));
  for (const char follower : text.substr(1, length - 1)) {
    if ((follower & 0xc0) != 0x80) return 0;
    point = (point << 6) | static_cast<uint32_t>(follower & 0x3f);
  }
  // Two-byte characters start at 0xa0 here, because terminals obey the controls below that.
  constexpr std::array<uint32_t, 5> kLowest{0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= kLowest.at(length) && point <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Errc::OutOfMemory, "Out of host memory"};
  } catch (const std::exception& error) {
    return {Errc::System, error.what()};
  }
}

Error system_error(std::string_view action, int error_number) {
  const std::string text =
      "Could not " + std::string(action) + ": " + std::generic_category().message(error_number);
  switch (error_number) {
    case EMFILE:
    case ENFILE:
      return {Errc::OutOfFds,
              text + ". The process is out of file descriptors; raise `ulimit -n`."};
    case ETOOMANYREFS:
      return {Errc::OutOfFds,
              text +
                  ". This user's processes have sent too many file descriptors that nobody reads. "
                  "End the frozen consumers, or raise `ulimit -n`."};
    case ENOMEM:
      return {Errc::OutOfMemory, text + ". Free some memory, or lower buffer-size and max-held."};
    default:
      return {Errc::System, text + "."};
  }
}

void throw_malformed(const std::string& problem) {
  throw Error(Errc::Protocol, "The peer broke the protocol: " + problem +
                                  ". Check that a cudaipc program is at the other end.");
}

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty() && clean.size() < kPrintableBytes) {
    const size_t length = printable_character_bytes(text);
    clean += length > 0 ? text.substr(0, length) : "?";
    text.remove_prefix(length > 0 ? length : 1);
  }
  return text.empty() ? clean : clean + "...";
}

std::string byte_count_text(uint64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " bytes";
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  std::array<char, 32> text{};
  (void)std::snprintf(text.data(), text.size(), "%.1f %s", amount, kUnits.at(unit));
  return text.data();
}

}  // namespace cudaipc
