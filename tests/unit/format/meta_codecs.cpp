// The value tree to and from its two forms, and a frame's list of records.
#include "base/limits.hpp"
#include "format/meta_binary.hpp"
#include "format/meta_list.hpp"
#include "format/random_trees.hpp"
#include "frame/published_frame.hpp"

namespace cudaipc::test {
namespace {

using namespace std::string_view_literals;

constexpr std::array kStyles{TextStyle::Compact, TextStyle::Explicit};

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

// Throws if the text is malformed.
MetaValue tree_of(std::string_view text, MetaArena& arena) {
  return parse_structure_text(text, arena).value();  // NOLINT(bugprone-unchecked-optional-access)
}

constexpr std::string_view kBox =
    "GstVideoRegionOfInterestMeta, type=(string)person, id=(int)49, parent-id=(int)-1, "
    "x=(uint)1800, y=(uint)1000, width=(uint)300, height=(uint)600, "
    "params=(structure)< [detection, confidence=(double)0.5;] >;";

TEST_CASE("any tree comes back the same from its binary form and from both styles of text") {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    TreeMaker maker(seed, true);
    const MetaValue tree = maker.structure();
    CAPTURE(seed);
    MetaArena arena;
    Bytes binary;
    append_binary_structure(binary, tree);
    REQUIRE(dump(parse_binary_structure(binary, arena).value_or(MetaValue{})) == dump(tree));
    for (const TextStyle style : kStyles) {
      const std::string text = write_structure_text(tree, style);
      REQUIRE(dump(tree_of(text, arena)) == dump(tree));
      REQUIRE(structure_text_size(tree, style) == text.size());
      REQUIRE(text.size() <= binary.size() * kMaxTextBytesPerBinaryByte);
    }
  }
}

TEST_CASE("a region of interest has the bytes that the protocol states") {
  MetaArena arena;
  Bytes metas;
  MetaListWriter(metas, TextStyle::Compact).add_structure(tree_of(kBox, arena));
  CHECK(std::string(as_text(metas)) ==
        std::string("\x3c\0\0\0\0\0\0\0\0\x80\x0a\x08\x05\x09\x06person\0\x06\x02\x62\x07\x02\x01"
                    "\x01\x03\x88\x0e\x02\x03\xe8\x07\x03\x03\xac\x02\x04\x03\xd8\x04\x08\x0c\x01"
                    "\x0b\x0d\x01\x0c\x07\0\0\0\0\0\0\xe0\x3f"sv));
}

TEST_CASE("each style of text is spelled as the first release spelled it") {
  const std::string compact =
      R"x(M, a=(string)dog, b=(string)"a\ \050\303\251", c=(double)< 2, 1e-05 >, d=< >, )x"
      R"x(e=(float)0.10000000149011612, f=(GstCaps)[v/x, r=(int)[ 1, 2 ]], g=(int)[ 1, 2 ], )x"
      "h=(caps)[v/y];";
  MetaArena arena;
  CHECK(write_structure_text(tree_of(compact, arena), TextStyle::Compact) == compact);
  const std::string stated =
      R"x(M, a=(string)"dog", b=(string)"a\040\050", c=< (double)2.0, (double)1e-05 >, d=<  >, )x"
      R"x(e=(double)1000000000000000.0, f=(double)1e+16, g=(buffer), h=(string)NULL;)x";
  CHECK(write_structure_text(tree_of(stated, arena), TextStyle::Explicit) == stated);
}

TEST_CASE("a binary structure that is cut short, too long or out of range is refused") {
  MetaArena arena;
  Bytes whole;
  append_binary_structure(whole, tree_of(kBox, arena));
  for (size_t size = 0; size < whole.size(); ++size) {
    CHECK_FALSE(parse_binary_structure(std::span(whole).first(size), arena));
  }
  REQUIRE(parse_binary_structure(bytes_of("M\0\1\1\1\1"sv), arena));
  for (const std::string_view wrong : {
           "M\0\1\1\1\1\0"sv,                                    // A byte after the end.
           "M\0\1\1\1\2"sv,                                      // A boolean of 2.
           "M\0\1\1\x10"sv,                                      // No such type.
           "M\0\1\1\3\x80\x80\x80\x80\x10"sv,                    // A uint of 2^32.
           "M\0\1\1\5\x80\x80\x80\x80\x80\x80\x80\x80\x80\2"sv,  // 2^64.
           "M\0\1\1\x08\1\0\0\0\0\0\0\0"sv,                      // 1/0.
           "M\0\1\1\x09\1ab"sv,                                  // A string with no NUL.
           "M\0\1a=1, b\0\0"sv,                                  // Syntax in a key.
           "\0\0"sv,                                             // No name.
           "M\0\1\1\x0c\xff\xff\xff\xff\xff\xff\1"sv,            // More items than bytes.
       }) {
    CHECK_FALSE(parse_binary_structure(bytes_of(wrong), arena));
  }
}

TEST_CASE("a number with a leading zero is an integer only if octal and decimal agree on it") {
  MetaArena arena;
  const MetaValue tree = tree_of("M, a=(uint)07, b=00, c=(uint)010", arena);
  CHECK(dump(tree) == "=11:M(a=3:-(7)b=2:-(0)c=9:uint(010))");
}

TEST_CASE("both forms stop at the same depth") {
  for (const unsigned depth : {limits::kTextNesting, limits::kTextNesting + 1}) {
    std::string binary("M\0\1\1"sv);
    for (unsigned level = 1; level < depth; ++level) binary += "\x0c\1";
    binary += "\1\1";
    const std::string text =
        "M, x=" + std::string(depth - 1, '<') + "true" + std::string(depth - 1, '>');
    MetaArena arena;
    const bool allowed = depth <= limits::kTextNesting;
    CHECK(parse_binary_structure(bytes_of(binary), arena).has_value() == allowed);
    CHECK(parse_structure_text(text, arena).has_value() == allowed);
  }
}

TEST_CASE("a frame gives its metas as text to a consumer that reads no other form") {
  MetaArena arena;
  PublishedFrame frame;
  Bytes wanted;
  append_structure_meta(frame.info.metas, "Other", "not a structure");
  append_structure_meta(wanted, "Other", "not a structure");
  MetaListWriter writer(frame.info.metas, TextStyle::Compact);
  for (int box = 0; box < 50; ++box) {
    REQUIRE(writer.add_structure(tree_of(kBox, arena)));
    append_structure_meta(wanted, kRegionMetaName, kBox);
  }
  CHECK(frame.metas_for(true).size() < 4000);
  const std::byte* first = frame.metas_for(false).data();
  CHECK((frame.metas_for(false) == wanted));
  CHECK(frame.metas_for(false).data() == first);
}

TEST_CASE("as many metas are admitted as fit the limit as text, and no consumer loses one") {
  MetaArena arena;
  const MetaValue box = tree_of(kBox, arena);
  Bytes one;
  append_structure_meta(one, kRegionMetaName, kBox);
  Bytes metas;
  MetaListWriter writer(metas, TextStyle::Compact);
  size_t count = 0;
  while (writer.add_structure(box)) ++count;
  writer.finish();
  CHECK(count == limits::kMetaBytes / one.size());
  CHECK(metas_as_text(metas).value_or(Bytes{}).size() == count * one.size());
}

TEST_CASE("metas that fit the limit only as text are sent as text") {
  const std::vector ones(150'000, MetaValue::of_real(MetaType::Double, 1));
  const std::array fields{MetaValue::of_items(MetaType::Array, ones).as("v")};
  Bytes metas;
  MetaListWriter writer(metas, TextStyle::Compact);
  REQUIRE(writer.add_structure(MetaValue::of_structure("Ones", fields)));
  writer.finish();
  CHECK(metas.size() <= limits::kMetaBytes);
  MetaArena arena;
  CHECK(read_meta_list(metas, arena)[0].children[0].count == ones.size());
}

TEST_CASE("a top-level field is found past quotes, brackets and features") {
  constexpr std::string_view kCaps =
      R"x(v/x(m:a), s="a, w=1", n=(structure)[b, w=2], w=(int)3, d=(int)< 4, 5 >, q=(int)"6", w=7; z)x";
  CHECK(structure_field(kCaps, "w").value_or("") == "7");
  CHECK(structure_field(kCaps, "s").value_or("") == "a, w=1");
  CHECK(structure_field(kCaps, "d").value_or("") == "< 4, 5 >");
  CHECK(structure_field(kCaps, "q").value_or("") == "6");
  CHECK_FALSE(structure_field(kCaps, "b"));
}

}  // namespace
}  // namespace cudaipc::test
