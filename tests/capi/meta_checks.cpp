// Claims about metas as values. claims.hpp says how they are run.
#include <array>
#include <string_view>

#include "claims.hpp"

namespace {

using namespace claims;

cudaipc_value integer(const char* key, int64_t number) {
  return {CUDAIPC_VALUE_INT, 0, key, nullptr, {.integer = number}};
}

cudaipc_value text(const char* key, std::string_view letters) {
  const auto size = static_cast<uint32_t>(letters.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
  return {CUDAIPC_VALUE_STRING, size, key, nullptr, {.text = letters.data()}};
}

cudaipc_value structure(const char* name, const cudaipc_value* fields, uint32_t count) {
  return {CUDAIPC_VALUE_STRUCTURE, count, "key", name, {.items = fields}};
}

cudaipc_publish_options with(const cudaipc_value& meta) {
  cudaipc_publish_options options = CUDAIPC_PUBLISH_OPTIONS_INIT;
  options.meta_values = &meta;
  options.meta_value_count = 1;
  return options;
}

void text_and_values_can_each_be_read_as_either() {
  cudaipc::Subscriber subscriber = lossless();
  cudaipc::Publisher publisher(address, rgb(1));
  const std::array fields{integer("count", -3), text("label", std::string_view("a b;...", 4))};
  const cudaipc_value results = structure("Results", fields.data(), 2);
  const cudaipc_meta note{"Note", "Note,n=7", nullptr, 0};
  cudaipc_publish_options options = with(results);
  options.metas = &note;
  options.meta_count = 1;
  publish(publisher, 1, options);

  std::optional<cudaipc::Frame> frame = subscriber.get();
  EXPECT(frame && has_shade(*frame, 1) && frame->basic_info().meta_count == 0);
  const cudaipc_frame_info& info = frame->info();
  const std::string wanted = R"x(Results, count=(int)-3, label=(string)"a\040b\073";)x";
  EXPECT(info.meta_count == 2 && std::strcmp(info.metas[0].text, note.text) == 0);
  EXPECT(std::strcmp(info.metas[1].name, "Results") == 0 && info.metas[1].text == wanted);
  EXPECT(info.metas[1].data == info.metas[1].text && info.metas[1].size == wanted.size() + 1);

  cudaipc::Metas metas = frame->metas();
  frame.reset();
  const std::vector<cudaipc_value> values = metas.values();
  EXPECT(values.size() == 2 && std::strcmp(values[1].name, "Results") == 0);
  EXPECT(cudaipc_value_get_field(values.data(), "n")->as.integer == 7);
  EXPECT(std::strcmp(cudaipc_value_get_field(&values[1], "label")->as.text, "a b;") == 0);
  EXPECT(cudaipc_value_get_field(&values[1], "n") == nullptr);
}

void a_malformed_tree_is_refused_with_the_way_to_its_fault() {
  cudaipc::Publisher publisher(address, rgb(0));
  const auto refuses = [&](const cudaipc_value& field, const char* words) {
    const cudaipc_value meta = structure("Results", &field, 1);
    return fails(CUDAIPC_ERROR_INVALID_ARGUMENT, words, [&] { publish(publisher, 1, with(meta)); });
  };
  EXPECT(refuses(integer("n", int64_t{1} << 31), "meta['Results']['n']: its type cannot hold"));
  EXPECT(refuses(integer(nullptr, 1), "NULL"));
  EXPECT(refuses(text("t", "\xff"), "Unicode"));
  EXPECT(refuses(structure("a", nullptr, 1), "pointer is NULL"));
  EXPECT(refuses(structure(nullptr, nullptr, 0), "NULL"));
  cudaipc_value endless = structure("a", &endless, 1);
  EXPECT(refuses(endless, "levels deep"));
  // Each level holds the next one twice, which makes 2^28 values.
  std::array<cudaipc_value, 56> shared{};
  for (size_t i = 0; i < shared.size(); ++i) {
    shared[i] = i < 2 ? integer("n", 1) : structure("a", &shared[i / 2 * 2 - 2], 2);
  }
  EXPECT(refuses(shared.back(), "1 MiB"));
  EXPECT(publisher.stats().published == 0);
}

}  // namespace

int main(int count, char** arguments) {
  return run(count, arguments,
             {
                 CLAIM(text_and_values_can_each_be_read_as_either),
                 CLAIM(a_malformed_tree_is_refused_with_the_way_to_its_fault),
             });
}
