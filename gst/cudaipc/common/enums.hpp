#pragma once

#include <gst/gst.h>

// The elements' enumerations. Those that GStreamer's own elements have too keep their numbers and
// nicks.
namespace cudaipc::gst {

enum class IpcMode : int { Legacy = 0, Mmap = 1, Auto = 2, Host = 3 };
enum class IoMode : int { Copy = 0, Import = 1 };
enum class Timestamps : int { Clock = 0, Original = 1 };

GType ipc_mode_type();
GType io_mode_type();
GType timestamps_type();
GType delivery_type();
GType reconnect_type();

}  // namespace cudaipc::gst
