// Runs each file of the corpus through its target, so that no finding can come back unnoticed.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <vector>

#include "targets.hpp"

int main(int argc, char** argv) try {
  using namespace cudaipc::fuzz;
  require(argc == 2, "the one argument is the corpus's folder");
  for (const auto& [name, target] : {std::pair{"native", &native},
                                     {"stock", &stock},
                                     {"text", &text},
                                     {"session", &session},
                                     {"video", &video}}) {
    const auto folder = std::filesystem::path(argv[1]) / name;
    require(!std::filesystem::is_empty(folder), "every target has a corpus");
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      std::cout << entry.path().string() << '\n' << std::flush;
      std::ifstream file(entry.path(), std::ios::binary);
      const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
      target(std::as_bytes(std::span(bytes)));
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
