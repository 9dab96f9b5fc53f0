#pragma once

#include <gst/gst.h>

#include <functional>
#include <initializer_list>
#include <numeric>

namespace cudaipc::gst {

inline bool is_flushing(GstPad* pad) {
  GST_OBJECT_LOCK(pad);
  const bool flushing = GST_PAD_IS_FLUSHING(pad);
  GST_OBJECT_UNLOCK(pad);
  return flushing;
}

// Keeps a probe on a pad for as long as it exists. An element's stream owns it, and destroys it on
// the streaming thread or after that has stopped. The pad must outlive it.
class PadProbe {
 public:
  PadProbe(GstPad* pad, std::initializer_list<GstPadProbeType> types, GstPadProbeCallback callback,
           gpointer data = nullptr)
      : pad_(pad), id_(gst_pad_add_probe(pad, mask_of(types), callback, data, nullptr)) {}
  PadProbe(GstPad* pad, GstPadProbeType type, GstPadProbeCallback callback, gpointer data = nullptr)
      : PadProbe(pad, std::initializer_list<GstPadProbeType>{type}, callback, data) {}
  PadProbe(const PadProbe&) = delete;
  PadProbe& operator=(const PadProbe&) = delete;
  ~PadProbe() { gst_pad_remove_probe(pad_, id_); }

 private:
  static GstPadProbeType mask_of(std::initializer_list<GstPadProbeType> types) {
    return static_cast<GstPadProbeType>(
        std::accumulate(types.begin(), types.end(), 0U, std::bit_or()));
  }

  GstPad* pad_;
  gulong id_;
};

}  // namespace cudaipc::gst
