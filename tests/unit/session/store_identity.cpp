#include "session/consumer/store_identity.hpp"

#include "support.hpp"

namespace cudaipc::test {
namespace {

enum class Outcome : uint8_t { Accepted, Undecided, Changed };

Outcome outcome_of(const StoreIdentity& known, const StoreIdentity& other, uint64_t count,
                   bool finished) {
  bool accepted = false;
  // Through its text, as a pickle carries it.
  const auto error = error_of([&] {
    accepted = StoreIdentity::from_text(known.to_text()).accepts(other, {0, count, finished}, "");
  });
  if (error) CHECK(error == Errc::StreamChanged);
  if (error) return Outcome::Changed;
  return accepted ? Outcome::Accepted : Outcome::Undecided;
}

}  // namespace

TEST_CASE("a restarted store is read only once it is known to have the same video") {
  using enum Outcome;
  const StoreIdentity video{1, "caps", "", 20};
  const StoreIdentity named{1, "caps", "a", 20};
  const StoreIdentity camera{1, "caps", "", std::nullopt};
  CHECK(outcome_of(video, {2, "caps", "", {}}, 20, true) == Accepted);
  CHECK(outcome_of(video, {2, "caps", "", {}}, 20, false) == Undecided);
  CHECK(outcome_of(video, {2, "caps", "", {}}, 21, false) == Changed);
  CHECK(outcome_of(video, {2, "caps", "", {}}, 19, true) == Changed);
  CHECK(outcome_of(video, {2, "other", "", {}}, 0, false) == Changed);
  CHECK(outcome_of(video, {1, "caps", "", {}}, 40, true) == Accepted);
  CHECK(outcome_of(video, {2, "caps", "a", {}}, 20, true) == Accepted);
  CHECK(outcome_of(named, {2, "caps", "a", {}}, 0, false) == Accepted);
  CHECK(outcome_of(named, {2, "caps", "b", {}}, 20, true) == Changed);
  CHECK(outcome_of({1, "caps", "a", {}}, {2, "caps", "b", {}}, 0, false) == Changed);
  CHECK(outcome_of(camera, {2, "other", "", {}}, 5, false) == Accepted);
  CHECK(outcome_of({}, {2, "other", "b", {}}, 5, false) == Accepted);
}

TEST_CASE("an identity's text is the one that pickles hold, and other text is refused") {
  const std::string text =
      "01"
      "0200000000000000"
      "0300000000000000"
      "0100000063"
      "020000006964";
  CHECK((StoreIdentity{2, "c", "id", 3}.to_text() == text));
  for (const std::string& bad :
       {text.substr(1), text.substr(0, 20), "02" + text.substr(2), text + "zz", text + "0"}) {
    CHECK(error_of([&] { StoreIdentity::from_text(bad); }) == Errc::InvalidArgument);
  }
}

}  // namespace cudaipc::test
