#include "cudaipc/common/topology.hpp"

#include <set>

namespace cudaipc::gst {
namespace {

bool search_upstream(GstObject* suspect, GstElement* element, std::set<GstElement*>& visited) {
  if (!visited.insert(element).second) return false;
  if (gst_object_has_as_ancestor(suspect, GST_OBJECT(element)) != FALSE) return true;
  std::vector<Ref<GstPad>> peers;
  gst_element_foreach_sink_pad(
      element,
      [](GstElement*, GstPad* pad, gpointer found) -> gboolean {
        static_cast<decltype(peers)*>(found)->emplace_back(gst_pad_get_peer(pad));
        return TRUE;
      },
      &peers);
  for (Ref<GstPad>& peer : peers) {
    while (peer && GST_IS_PROXY_PAD(peer.get())) {
      const Ref<GstProxyPad> other_side(gst_proxy_pad_get_internal(GST_PROXY_PAD(peer.get())));
      peer.reset(other_side ? gst_pad_get_peer(GST_PAD(other_side.get())) : nullptr);
    }
    const Ref<GstElement> upstream(peer ? gst_pad_get_parent_element(peer.get()) : nullptr);
    if (upstream && search_upstream(suspect, upstream.get(), visited)) return true;
  }
  return false;
}

}  // namespace

Ref<GstObject> top_level_of(GstElement* element) {
  Ref<GstObject> top(GST_OBJECT(gst_object_ref(element)));
  while (GstObject* parent = gst_object_get_parent(top.get())) top.reset(parent);
  return top;
}

bool feeds(GstObject* suspect, GstElement* element) {
  std::set<GstElement*> visited;
  return search_upstream(suspect, element, visited);
}

std::vector<Ref<GstElement>> find_in_pipeline(GstElement* element, GType type) {
  std::vector<Ref<GstElement>> found;
  const Ref<GstObject> top = top_level_of(element);
  if (!GST_IS_BIN(top.get())) return found;
  const Ref<GstIterator> elements(gst_bin_iterate_recurse(GST_BIN(top.get())));
  for (;;) {
    Value item;
    const GstIteratorResult result = gst_iterator_next(elements.get(), item.get());
    if (result == GST_ITERATOR_RESYNC) {
      found.clear();
      gst_iterator_resync(elements.get());
    } else if (result != GST_ITERATOR_OK) {
      return found;
    } else if (G_TYPE_CHECK_INSTANCE_TYPE(g_value_get_object(item.get()), type)) {
      found.emplace_back(GST_ELEMENT(g_value_dup_object(item.get())));
    }
  }
}

}  // namespace cudaipc::gst
