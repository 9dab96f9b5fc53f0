#pragma once

#include <mutex>
#include <set>
#include <span>
#include <string>

#include "base/export.hpp"
#include "format/builtin_metas.hpp"
#include "format/meta_value.hpp"

// All of a frame's metas as trees, for programs that have no GStreamer.
namespace cudaipc {

// One value for each record: a Structure, or else a Buffer that has the meta's name and payload.
// The values point into `metas` as well as into `arena`. Broken framing gives none.
CUDAIPC_EXPORT std::span<const MetaValue> read_meta_list(std::span<const std::byte> metas,
                                                         MetaArena& arena);

// Writes one stream's metas, and refuses any that a source would leave out. The stream's publisher
// owns it, and any thread may call it.
class CUDAIPC_EXPORT MetaEncoder {
 public:
  explicit MetaEncoder(PictureSize picture) : picture_(picture) {}

  // Each value is a Structure with the meta's name, or an Array of that name whose items are such
  // Structures. Throws Errc::InvalidArgument, and `out` is then of no use.
  void append(std::span<const MetaValue> metas, Bytes& out);

 private:
  using Names = std::set<std::string, std::less<>>;

  void append_one(const MetaValue& meta, const MetaPath& path, MetaListWriter& writer,
                  Names& new_names) const;

  PictureSize picture_;
  std::mutex mutex_;
  Names custom_names_;
};

}  // namespace cudaipc
