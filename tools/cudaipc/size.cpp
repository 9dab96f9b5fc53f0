#include "cudaipc/size.hpp"

#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

namespace cudaipc::command {

std::optional<uint64_t> parse_size(std::string_view text) {
  constexpr std::string_view kPrefixes = "kmgtpe";
  double number = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, problem] =
      std::from_chars(std::to_address(text.begin()), last, number, std::chars_format::fixed);
  if (problem != std::errc{}) return std::nullopt;

  std::string unit;
  for (const unsigned char letter : std::string_view(end, last)) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  if (unit.ends_with('b')) unit.pop_back();
  if (!unit.empty()) {
    const size_t prefix = kPrefixes.find(unit[0]);
    const bool binary = unit.substr(1) == "i";
    if (prefix == std::string_view::npos || (unit.size() > 1 && !binary)) return std::nullopt;
    number *= std::pow(binary ? 1024 : 1000, prefix + 1);
  }
  if (number >= 1 && number < 0x1p64) return static_cast<uint64_t>(std::round(number));
  return std::nullopt;
}

}  // namespace cudaipc::command
