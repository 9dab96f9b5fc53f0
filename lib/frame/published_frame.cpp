#include "frame/published_frame.hpp"

#include "format/meta_records.hpp"

namespace cudaipc {

const Bytes& PublishedFrame::metas_for(bool reads_binary_metas) const {
  if (reads_binary_metas || info.metas.empty()) return info.metas;
  if (!metas_converted) {
    text_metas = metas_as_text(info.metas, TextReader::FirstRelease);
    metas_converted = true;
  }
  return text_metas ? *text_metas : info.metas;
}

}  // namespace cudaipc
