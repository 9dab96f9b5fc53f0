// The text and the plugin's conversions, against GStreamer's own parser and writer.
#include <gst/gst.h>

#include "cudaipc/meta/from_tree.hpp"
#include "cudaipc/meta/peer_text.hpp"
#include "cudaipc/meta/to_tree.hpp"
#include "format/meta_binary.hpp"
#include "format/random_trees.hpp"
#include "format/structure_text.hpp"

namespace cudaipc::test {
namespace {

using gst::Ref;

void start_gstreamer() {
  gst_init(nullptr, nullptr);
  g_log_set_always_fatal(static_cast<GLogLevelFlags>(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING));
}

std::string shown(const Ref<GstStructure>& structure) {
  if (!structure) return "refused";
  return Ref<gchar>(gst_structure_serialize_full(structure.get(), GST_SERIALIZE_FLAG_NONE)).get();
}

Ref<GstStructure> parsed_by_gstreamer(const std::string& text) {
  return Ref<GstStructure>(gst_structure_from_string(text.c_str(), nullptr));
}

TEST_CASE("GStreamer reads the same tree from either style of text") {
  start_gstreamer();
  unsigned compared = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    TreeMaker maker(seed, false);
    const MetaValue tree = maker.structure();
    for (const TextStyle style : {TextStyle::Compact, TextStyle::Explicit}) {
      const std::string text = write_structure_text(tree, style);
      // GStreamer writes an empty buffer, but does not read one.
      if (dump(tree).find("=10:-()") != std::string::npos) continue;
      // Nor does it read its own spelling of a closing bracket within a nested structure.
      if (text.find("\\]") != std::string::npos) continue;
      CAPTURE(text);
      const Ref<GstStructure> theirs = parsed_by_gstreamer(text);
      REQUIRE(theirs.get() != nullptr);
      MetaArena arena;
      REQUIRE(dump(gst::to_tree(theirs.get(), arena)) == dump(tree));
      REQUIRE(shown(gst::parse_structure(text)) == shown(theirs));
      ++compared;
    }
  }
  CHECK(compared > 800);
}

TEST_CASE("any tree comes back the same from a GstStructure") {
  start_gstreamer();
  for (uint64_t seed = 0; seed < 400; ++seed) {
    TreeMaker maker(seed, true);
    const MetaValue tree = maker.structure();
    MetaArena arena;
    REQUIRE(dump(gst::to_tree(gst::structure_from_tree(tree).get(), arena)) == dump(tree));
  }
}

TEST_CASE("types and spellings that the tree does not know mean what they mean to GStreamer") {
  start_gstreamer();
  g_type_ensure(GST_TYPE_FORMAT);
  for (
      const std::string text : {
          "a, b=010, c=0x10, d=yes, e=30/1, f=word, g=4294967296, h=(int)max, i=(b)NO, j=1e3",
          "a, b=(guchar)7, c=(glong)-7, d=(bitmask)0x0f, e=(GstFormat)time",
          "a, b=(date)2024-02-29, c=(datetime)2024-02-29T01:02:03Z",
          "a, b=(double)[ 0.1, 2 ], c=[ 1/2, 3/1 ], d={ x, y }",
          R"x(a, b=(GstCaps)[v/x(memory:Far), s="z", r=[ 1, 2 ]; v/y], c=(structure)"s\,\ x\=1\;")x",
          "a, b=(sample)0102:di94AA__:None:None",
      }) {
    CAPTURE(text);
    const Ref<GstStructure> theirs = parsed_by_gstreamer(text);
    REQUIRE(theirs.get() != nullptr);
    CHECK(shown(gst::parse_structure(text)) == shown(theirs));
    MetaArena arena;
    Bytes binary;
    append_binary_structure(binary, gst::to_tree(theirs.get(), arena));
    const MetaValue tree = parse_binary_structure(binary, arena).value_or(MetaValue{});
    REQUIRE(tree.type == MetaType::Structure);
    CHECK(shown(gst::structure_from_tree(tree)) == shown(theirs));
    CHECK(shown(parsed_by_gstreamer(write_structure_text(tree, TextStyle::Compact))) ==
          shown(theirs));
  }
}

TEST_CASE("text that is not plain data, or that GStreamer would warn of, is refused in silence") {
  start_gstreamer();
  std::string many_fields = "a";
  for (int field = 0; field <= 1024; ++field) many_fields += ", k" + std::to_string(field) + "=1";
  for (const std::string& text : std::vector<std::string>{"1a",
                                                          "video/x-raw-rgb",
                                                          "taglist, title=\"\"",
                                                          "taglist, title=(string)NULL",
                                                          "a, b=(GstElement)c",
                                                          "a, b=(gpointer)1",
                                                          "a, b=[ 2, 1 ]",
                                                          "a, b=[ 1, 2.5 ]",
                                                          "a, b=[ 1, 5, 2 ]",
                                                          "a, b=(fraction)1/0",
                                                          "a, b=(fraction)-2147483648/1",
                                                          "a, b=(date)2023-02-29",
                                                          "a, b=(datetime)2024-13",
                                                          "a, b=(string)< NULL >",
                                                          R"x(a, b="\377")x",
                                                          R"x(a, b="\355\240\200")x",
                                                          R"x(a, b="x\000")x",
                                                          "a, b=(buffer)0",
                                                          "a, b=(float)1e39",
                                                          "a, b=(int)",
                                                          "a, b=",
                                                          "a, b=(GstCaps)[v/x(bad)]",
                                                          "a, b=(GstCaps)[v/x, c=(GstElement)d]",
                                                          "a, b=(sample)00:None",
                                                          many_fields}) {
    CAPTURE(text);
    CHECK(shown(gst::parse_structure(text)) == "refused");
  }
}

}  // namespace
}  // namespace cudaipc::test
