#include "base/error.hpp"

#include "support.hpp"

namespace cudaipc::test {

TEST_CASE("printable text keeps every script and loses every control") {
  CHECK(printable("caméra 相机 🎥 %s") == "caméra 相机 🎥 %s");
  CHECK(printable(std::string("a\0b\n\x1b[2J\x7f", 9)) == "a?b??[2J?");
  // A C1 control, an overlong slash, a surrogate, a point past Unicode, and a cut character.
  for (const std::string bad :
       {"\xc2\x9b", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe7\x9b"}) {
    CHECK(printable(bad) == std::string(bad.size(), '?'));
  }
  CHECK(printable(std::string(1023, 'a') + "éb") == std::string(1023, 'a') + "é...");
  Dice dice(1);
  for (int turn = 0; turn < 2000; ++turn) {
    std::string text(dice.below(12), 0);
    for (char& byte : text) byte = static_cast<char>(dice.below(256));
    REQUIRE(printable(printable(text)) == printable(text));
  }
}

}  // namespace cudaipc::test
