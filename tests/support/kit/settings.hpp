// What both elements need: properties made from a table, and a gate that a test opens.
#pragma once

#include <gst/gst.h>

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <vector>

namespace cudaipc::kit {

struct Setting {
  const char* name;
  const char* meaning;
  GType type;  // G_TYPE_BOOLEAN or G_TYPE_INT64
  int64_t initial;
};

// Setting i of the table is property i + 1. Any of them can be changed while the element runs.
class Settings {
 public:
  explicit Settings(std::span<const Setting> table) {
    for (const Setting& setting : table) values_.push_back(setting.initial);
  }

  static void install(GObjectClass* klass, std::span<const Setting> table) {
    guint id = 1;
    for (const Setting& setting : table) {
      GParamSpec* spec = setting.type == G_TYPE_BOOLEAN
                             ? g_param_spec_boolean(setting.name, nullptr, setting.meaning,
                                                    setting.initial != 0, G_PARAM_READWRITE)
                             : g_param_spec_int64(setting.name, nullptr, setting.meaning, -1,
                                                  G_MAXINT64, setting.initial, G_PARAM_READWRITE);
      g_object_class_install_property(klass, id++, spec);
    }
  }

  int64_t operator[](size_t index) const {
    const std::lock_guard lock(mutex_);
    return values_[index];
  }

  bool on(size_t index) const { return (*this)[index] != 0; }

  void set_property(guint id, const GValue* value) {
    const std::lock_guard lock(mutex_);
    values_[id - 1] =
        G_VALUE_HOLDS_BOOLEAN(value) ? g_value_get_boolean(value) : g_value_get_int64(value);
    changed_.notify_all();
  }

  void get_property(guint id, GValue* value) const {
    if (G_VALUE_HOLDS_BOOLEAN(value)) {
      g_value_set_boolean(value, on(id - 1));
    } else {
      g_value_set_int64(value, (*this)[id - 1]);
    }
  }

  // Blocks until setting `index` is above `count` or is -1. False when interrupted.
  bool wait_until_above(size_t index, int64_t count) {
    std::unique_lock lock(mutex_);
    const auto open = [&] { return values_[index] < 0 || values_[index] > count; };
    changed_.wait(lock, [&] { return interrupted_ || open(); });
    return open();
  }

  void interrupt(bool interrupted) {
    const std::lock_guard lock(mutex_);
    interrupted_ = interrupted;
    changed_.notify_all();
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int64_t> values_;
  bool interrupted_ = false;
};

// Runs the body of a C callback, and turns an exception into an element error.
template <typename Result, typename Body>
Result guarded(gpointer element, Result failure, Body body) {
  try {
    return body();
  } catch (const std::exception& error) {
    gst_element_message_full(GST_ELEMENT(element), GST_MESSAGE_ERROR, GST_STREAM_ERROR,
                             GST_STREAM_ERROR_FAILED, g_strdup(error.what()), nullptr, __FILE__,
                             GST_FUNCTION, __LINE__);
    return failure;
  }
}

template <typename Body>
gboolean succeeds(gpointer element, Body body) {
  return guarded(element, false, [&] {
    body();
    return true;
  });
}

}  // namespace cudaipc::kit
