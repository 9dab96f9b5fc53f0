#include "cudaipc/memory/host_memory.hpp"

namespace cudaipc::gst {
namespace {

GQuark slot_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaipc-slot");
  return quark;
}

}  // namespace

Ref<GstMemory> wrap_host_memory(MemoryBacking backing, gsize size) {
  auto* kept = new MemoryBacking(std::move(backing));
  auto* slot = std::get_if<std::shared_ptr<Slot>>(kept);
  std::byte* data = slot != nullptr ? (*slot)->data() : std::get<Frame>(*kept).picture().base;
  Ref<GstMemory> memory(gst_memory_new_wrapped(
      slot != nullptr ? GstMemoryFlags{} : GST_MEMORY_FLAG_READONLY, data, size, 0, size, kept,
      [](gpointer ended) { delete static_cast<MemoryBacking*>(ended); }));
  if (slot != nullptr) gst_mini_object_set_qdata(&memory->mini_object, slot_quark(), slot, nullptr);
  return memory;
}

std::shared_ptr<Slot> host_slot_of(GstMemory* memory) {
  const auto* slot = static_cast<std::shared_ptr<Slot>*>(
      gst_mini_object_get_qdata(&memory->mini_object, slot_quark()));
  return slot != nullptr ? *slot : nullptr;
}

}  // namespace cudaipc::gst
