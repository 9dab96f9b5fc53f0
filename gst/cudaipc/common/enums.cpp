#include "cudaipc/common/enums.hpp"

#include <array>

namespace cudaipc::gst {
namespace {

constexpr GEnumValue kEnd{0, nullptr, nullptr};

constexpr std::array kIpcModes{
    GEnumValue{0, "CUDA IPC handles, within one container", "legacy"},
    GEnumValue{1, "GPU memory passed as file descriptors", "mmap"},
    GEnumValue{2, "mmap, else legacy, else host where there is no GPU", "auto"},
    GEnumValue{3, "Shared host memory", "host"},
    kEnd,
};

constexpr std::array kIoModes{
    GEnumValue{0, "Copy each frame into a writable buffer", "copy"},
    GEnumValue{1, "Use the producer's memory, read-only", "import"},
    kEnd,
};

constexpr std::array kTimestamps{
    GEnumValue{0, "The same instant, on this pipeline's clock", "clock"},
    GEnumValue{1, "The producer's PTS, DTS and segment", "original"},
    kEnd,
};

constexpr std::array kDeliveries{
    GEnumValue{0, "Drop the oldest frames rather than slow the producer", "latest"},
    GEnumValue{1, "Every frame, in order", "lossless"},
    kEnd,
};

constexpr std::array kReconnects{
    GEnumValue{0, "End with the first producer", "never"},
    GEnumValue{1, "Wait for another producer after a crash, and end at EOS", "on-error"},
    GEnumValue{2, "Wait for another producer after EOS too", "always"},
    kEnd,
};

}  // namespace

GType ipc_mode_type() {
  static const GType type = g_enum_register_static("GstCudaipcMode", kIpcModes.data());
  return type;
}

GType io_mode_type() {
  static const GType type = g_enum_register_static("GstCudaipcIoMode", kIoModes.data());
  return type;
}

GType timestamps_type() {
  static const GType type = g_enum_register_static("GstCudaipcTimestamps", kTimestamps.data());
  return type;
}

GType delivery_type() {
  static const GType type = g_enum_register_static("GstCudaipcDelivery", kDeliveries.data());
  return type;
}

GType reconnect_type() {
  static const GType type = g_enum_register_static("GstCudaipcReconnect", kReconnects.data());
  return type;
}

}  // namespace cudaipc::gst
