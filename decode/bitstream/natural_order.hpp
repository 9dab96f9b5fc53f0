#pragma once

#include <algorithm>
#include <string_view>

namespace cudaipc::decode {

// Orders names by the value of their numbers, so that "9.jpg" comes before both "10.jpg" and
// "010.jpg". strverscmp() takes a number with a leading zero for a fraction.
inline bool is_naturally_before(std::string_view one, std::string_view other) {
  constexpr std::string_view kDigits = "0123456789";
  const auto take_number = [&](std::string_view& name) {
    std::string_view digits = name.substr(0, name.find_first_not_of(kDigits));
    name.remove_prefix(digits.size());
    digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
    return std::pair{digits.size(), digits};
  };
  std::string_view left = one;
  std::string_view right = other;
  while (!left.empty() && !right.empty()) {
    if (kDigits.find(left[0]) != std::string_view::npos &&
        kDigits.find(right[0]) != std::string_view::npos) {
      const auto left_number = take_number(left);
      const auto right_number = take_number(right);
      if (left_number != right_number) return left_number < right_number;
    } else if (left[0] != right[0]) {
      return left < right;
    } else {
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.size() != right.size() ? left.empty() : one < other;
}

}  // namespace cudaipc::decode
