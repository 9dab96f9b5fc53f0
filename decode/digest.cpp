#include "digest.hpp"

extern "C" {
#include <libavutil/hash.h>
}

#include <array>
#include <memory>
#include <new>

namespace cudaipc::decode {

std::string sha256(std::string_view bytes) {
  AVHashContext* made = nullptr;
  if (av_hash_alloc(&made, "SHA256") < 0) throw std::bad_alloc();
  const auto free = [](AVHashContext* context) { av_hash_freep(&context); };
  const std::unique_ptr<AVHashContext, decltype(free)> hash(made, free);
  av_hash_init(made);
  av_hash_update(made, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  std::array<char, 2 * AV_HASH_MAX_SIZE + 1> text{};
  av_hash_final_hex(made, reinterpret_cast<uint8_t*>(text.data()), text.size());
  return text.data();
}

}  // namespace cudaipc::decode
