#include "cudaipc/meta/frame_id_meta.hpp"

#include <array>

namespace cudaipc::gst {
namespace {

gboolean init(GstMeta* meta, gpointer /*parameters*/, GstBuffer* /*buffer*/) {
  *reinterpret_cast<FrameIdMeta*>(meta) = {*meta, {}, kNone, 0, 0};
  return TRUE;
}

gboolean copy(GstBuffer* to, GstMeta* meta, GstBuffer* /*from*/, GQuark /*kind*/,
              gpointer /*data*/) {
  FrameIdMeta* added = find_frame_id(to) == nullptr ? add_frame_id(to) : nullptr;
  if (added == nullptr) return TRUE;
  const auto& original = *reinterpret_cast<const FrameIdMeta*>(meta);
  *added = {added->meta, original.id, original.clock_time, original.width, original.height};
  return TRUE;
}

}  // namespace

const GstMetaInfo* frame_id_meta_info() {
  static const GstMetaInfo* const info = [] {
    std::array<const gchar*, 1> no_tags{};
    return gst_meta_register(gst_meta_api_type_register("GstCudaipcFrameIdMetaAPI", no_tags.data()),
                             "GstCudaipcFrameIdMeta", sizeof(FrameIdMeta), init, nullptr, copy);
  }();
  return info;
}

FrameIdMeta* add_frame_id(GstBuffer* buffer) {
  return reinterpret_cast<FrameIdMeta*>(gst_buffer_add_meta(buffer, frame_id_meta_info(), nullptr));
}

FrameIdMeta* find_frame_id(GstBuffer* buffer) {
  return reinterpret_cast<FrameIdMeta*>(gst_buffer_get_meta(buffer, frame_id_meta_info()->api));
}

}  // namespace cudaipc::gst
