#pragma once

#include <gst/gst.h>

#include <memory>
#include <utility>

// Owners of GLib and GStreamer references.
namespace cudaipc::gst {

// The deleter of Ref. It has no state, so any thread may use it.
struct Unref {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstContext* context) const { gst_context_unref(context); }
  void operator()(GstEvent* event) const { gst_event_unref(event); }
  void operator()(GstIterator* iterator) const { gst_iterator_free(iterator); }
  void operator()(GstMemory* memory) const { gst_memory_unref(memory); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstQuery* query) const { gst_query_unref(query); }
  void operator()(GstStructure* structure) const { gst_structure_free(structure); }
  void operator()(GstTagList* tags) const { gst_tag_list_unref(tags); }
  void operator()(GByteArray* bytes) const { g_byte_array_unref(bytes); }
  void operator()(GDateTime* time) const { g_date_time_unref(time); }
  void operator()(GError* error) const { g_error_free(error); }
  void operator()(gchar* text) const { g_free(text); }

  // Any other type must be a GstObject, which C gives the compiler no way to check.
  template <typename Object>
  void operator()(Object* object) const {
    if constexpr (requires { sizeof(Object); }) {
      static_assert(sizeof(Object) >= sizeof(GstObject), "Ref<T> needs an overload for this type");
    }
    gst_object_unref(object);
  }
};

// Takes over the reference that it is constructed with.
template <typename T>
using Ref = std::unique_ptr<T, Unref>;

// Owns the contents of a GValue. It is a local value, for one thread at a time.
class Value {
 public:
  Value() = default;
  explicit Value(GType type) { g_value_init(&value_, type); }
  Value(Value&& other) noexcept : value_(other.release()) {}
  Value& operator=(Value&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Value() { g_value_unset(&value_); }

  [[nodiscard]] GValue* get() { return &value_; }
  [[nodiscard]] GValue release() { return std::exchange(value_, GValue{}); }

 private:
  GValue value_{};
};

}  // namespace cudaipc::gst
