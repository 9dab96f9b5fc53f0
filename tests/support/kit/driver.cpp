// pipeline-driver: runs pipelines under the control of a test. README.md has the commands.
#include <grp.h>
#include <gst/gst.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace {

using Json = nlohmann::json;
using Element = std::shared_ptr<GstElement>;
using File = std::unique_ptr<FILE, int (*)(FILE*)>;

Element adopt(GstElement* element) {
  return {element, gst_object_unref};
}

std::vector<File> take_all_fds_but(size_t spare) {
  std::vector<File> files;
  while (File file{std::fopen("/dev/null", "re"), std::fclose}) files.push_back(std::move(file));
  for (size_t left = std::min(spare, files.size()); left > 0; --left) files.pop_back();
  return files;
}

void print(const Json& line) {
  static std::mutex mutex;
  const std::string text = line.dump(-1, ' ', false, Json::error_handler_t::replace);
  const std::lock_guard lock(mutex);
  std::puts(text.c_str());
  std::fflush(stdout);
}

Json to_json(const GValue* value);

Json to_json(const GstStructure* structure) {
  Json object = Json::object();
  for (int i = 0; structure != nullptr && i < gst_structure_n_fields(structure); ++i) {
    const char* name = gst_structure_nth_field_name(structure, i);
    object[name] = to_json(gst_structure_get_value(structure, name));
  }
  return object;
}

Json owned_text(char* text) {
  Json result = text == nullptr ? Json() : Json(text);
  g_free(text);
  return result;
}

Json to_json(const GValue* value) {
  if (G_VALUE_HOLDS_BOOLEAN(value)) return g_value_get_boolean(value) != 0;
  if (G_VALUE_HOLDS_INT(value)) return g_value_get_int(value);
  if (G_VALUE_HOLDS_UINT(value)) return g_value_get_uint(value);
  if (G_VALUE_HOLDS_INT64(value)) return g_value_get_int64(value);
  if (G_VALUE_HOLDS_DOUBLE(value)) return g_value_get_double(value);
  if (G_VALUE_HOLDS_STRING(value)) return owned_text(g_value_dup_string(value));
  if (G_VALUE_HOLDS_UINT64(value)) {  // all ones is GStreamer's "none"
    return g_value_get_uint64(value) == G_MAXUINT64 ? Json() : Json(g_value_get_uint64(value));
  }
  if (GST_VALUE_HOLDS_STRUCTURE(value)) return to_json(gst_value_get_structure(value));
  if (GST_VALUE_HOLDS_CAPS(value)) return owned_text(gst_caps_to_string(gst_value_get_caps(value)));
  if (G_VALUE_HOLDS(value, GST_TYPE_TAG_LIST)) {
    return owned_text(gst_tag_list_to_string(GST_TAG_LIST(g_value_get_boxed(value))));
  }
  if (GST_VALUE_HOLDS_ARRAY(value)) {
    Json array = Json::array();
    for (guint i = 0; i < gst_value_array_get_size(value); ++i) {
      array.push_back(to_json(gst_value_array_get_value(value, i)));
    }
    return array;
  }
  return owned_text(gst_value_serialize(value));
}

GParamSpec* find_property(GstElement* element, const std::string& name) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(element), name.c_str());
}

GParamSpec* require_property(GstElement* element, const std::string& name) {
  if (GParamSpec* spec = find_property(element, name)) return spec;
  throw std::runtime_error("there is no property " + name);
}

Json get_property(GstElement* element, const std::string& name) {
  g_auto(GValue) value = G_VALUE_INIT;
  g_value_init(&value, require_property(element, name)->value_type);
  g_object_get_property(G_OBJECT(element), name.c_str(), &value);
  return to_json(&value);
}

GstState state_named(const std::string& name) {
  if (name == "null") return GST_STATE_NULL;
  if (name == "ready") return GST_STATE_READY;
  if (name == "paused") return GST_STATE_PAUSED;
  if (name == "playing") return GST_STATE_PLAYING;
  throw std::runtime_error("there is no state " + name);
}

Json describe_problem(GstMessage* message) {
  const bool fatal = GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR;
  g_autoptr(GError) error = nullptr;
  g_autofree char* debug = nullptr;
  (fatal ? gst_message_parse_error : gst_message_parse_warning)(message, &error, &debug);
  return {{"event", fatal ? "error" : "warning"},
          {"text", error->message},
          {"debug", debug == nullptr ? "" : debug},
          {"domain", g_quark_to_string(error->domain)},
          {"code", error->code}};
}

class Driver {
 public:
  // Returns the exit status: 0, or 1 if "exit-at-end" was asked for and the end was an error.
  int run(int signals) {
    std::array<pollfd, 3> fds{
        {{STDIN_FILENO, POLLIN, 0}, {wake_, POLLIN, 0}, {signals, POLLIN, 0}}};
    while (!(exit_at_end_ && ended_)) {
      if (poll(fds.data(), fds.size(), -1) < 0) continue;
      if (fds[2].revents != 0 || (fds[0].revents != 0 && !read_commands())) break;
      eventfd_t ignored = 0;
      if (fds[1].revents != 0) eventfd_read(wake_, &ignored);
      if (!latency_changed_.exchange(false)) continue;
      for (auto& [name, pipeline] : pipelines_)
        gst_bin_recalculate_latency(GST_BIN(pipeline.get()));
    }
    while (!pipelines_.empty()) destroy(pipelines_.begin()->first);
    for (auto& [name, sink] : survivors_) {
      g_signal_emit_by_name(sink.get(), "release");
      final_[name] = get_property(sink.get(), "report");
    }
    survivors_.clear();
    print({{"event", "final"}, {"elements", final_}});
    return exit_at_end_ && failed_ ? 1 : 0;
  }

 private:
  bool read_commands() {
    std::array<char, 4096> chunk{};
    const ssize_t size = read(STDIN_FILENO, chunk.data(), chunk.size());
    if (size <= 0) return false;
    input_.append(chunk.data(), size);
    for (size_t end = 0; (end = input_.find('\n')) != std::string::npos; input_.erase(0, end + 1)) {
      try {
        print({{"event", "reply"}, {"value", obey(Json::parse(input_.substr(0, end)))}});
      } catch (const std::exception& error) {
        print({{"event", "reply"}, {"failure", error.what()}});
      }
    }
    return true;
  }

  Json obey(const Json& command) {
    const std::string verb = command.at("do");
    if (verb == "exit-at-end") return exit_at_end_ = true;
    if (verb == "become")
      return setgroups(0, nullptr) == 0 && setgid(command.at("group")) == 0 &&
             setuid(command.at("user")) == 0;
    if (verb == "take-fds") {
      taken_fds_ = take_all_fds_but(command.at("spare"));
      return {};
    }
    if (verb == "return-fds") {
      taken_fds_.clear();
      return {};
    }
    if (verb == "copy-context") {
      g_autoptr(GstContext) context =
          gst_element_get_context(find(command.at("source")).get(), "gst.cuda.context");
      if (context == nullptr) throw std::runtime_error("the source has no CUDA context");
      gst_element_set_context(find(command.at("element")).get(), context);
      return {};
    }
    if (command.contains("element")) return obey(verb, find(command.at("element")).get(), command);
    const std::string name = command.value("pipeline", "main");
    if (verb == "launch") {
      launch(name, command.at("description"));
    } else if (verb == "destroy") {
      destroy(name);
    } else {
      return obey(verb, pipelines_.at(name).get(), command);
    }
    return {};
  }

  static Json obey(const std::string& verb, GstElement* element, const Json& command) {
    if (verb == "get") return get_property(element, command.at("property"));
    if (verb == "type") return G_OBJECT_TYPE_NAME(element);
    if (verb == "eos") return gst_element_send_event(element, gst_event_new_eos()) != 0;
    if (verb == "set") {
      const std::string value = command.at("value");
      gst_util_set_object_arg(G_OBJECT(element),
                              require_property(element, command.at("property"))->name,
                              value.c_str());
      return {};
    }
    if (verb == "emit") {
      g_signal_emit_by_name(element, command.at("signal").get<std::string>().c_str());
      return {};
    }
    if (verb == "watch") {
      gst_element_add_property_notify_watch(
          element, require_property(element, command.at("property"))->name, TRUE);
      return {};
    }
    if (verb == "state") {
      return gst_element_set_state(element, state_named(command.at("to"))) !=
             GST_STATE_CHANGE_FAILURE;
    }
    if (verb == "settled") {
      const GstStateChangeReturn result = gst_element_get_state(element, nullptr, nullptr, 0);
      return result == GST_STATE_CHANGE_SUCCESS || result == GST_STATE_CHANGE_NO_PREROLL;
    }
    if (verb == "seek") {
      return gst_element_seek_simple(element, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                     command.at("position")) != 0;
    }
    if (verb == "flush") {
      return gst_element_send_event(element, gst_event_new_flush_start()) &&
             gst_element_send_event(element, gst_event_new_flush_stop(FALSE));
    }
    if (verb == "realtime-clock") {
      g_autoptr(GstClock) clock = GST_CLOCK(gst_object_ref_sink(
          g_object_new(GST_TYPE_SYSTEM_CLOCK, "clock-type", GST_CLOCK_TYPE_REALTIME, nullptr)));
      gst_pipeline_use_clock(GST_PIPELINE(element), clock);
      return {};
    }
    if (verb == "duration") {
      gint64 duration = -1;
      gst_element_query_duration(element, GST_FORMAT_TIME, &duration);
      return duration;
    }
    if (verb == "base-time") return gst_element_get_base_time(element);
    if (verb == "caps" || verb == "latency") return query(verb, element);
    throw std::runtime_error("there is no command " + verb);
  }

  static Json query(const std::string& verb, GstElement* element) {
    g_autoptr(GstPad) pad = gst_element_get_static_pad(element, "src");
    if (pad == nullptr) throw std::runtime_error("the element has no source pad");
    if (verb == "caps") {
      g_autoptr(GstCaps) caps = gst_pad_query_caps(pad, nullptr);
      return owned_text(gst_caps_to_string(caps));
    }
    g_autoptr(GstQuery) latency = gst_query_new_latency();
    return gst_pad_query(pad, latency) ? to_json(gst_query_get_structure(latency)) : Json();
  }

  void launch(const std::string& name, const std::string& description) {
    g_autoptr(GError) error = nullptr;
    GstElement* parsed =
        gst_parse_launch_full(description.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, &error);
    if (parsed == nullptr) throw std::runtime_error(error->message);
    if (!GST_IS_PIPELINE(parsed)) {
      GstElement* only = std::exchange(parsed, gst_pipeline_new(nullptr));
      gst_bin_add(GST_BIN(parsed), only);
    }
    pipelines_[name] = adopt(GST_ELEMENT(gst_object_ref_sink(parsed)));
    g_autoptr(GstBus) bus = gst_element_get_bus(parsed);
    gst_bus_set_sync_handler(
        bus,
        [](GstBus*, GstMessage* message, gpointer self) {
          if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) return GST_BUS_PASS;
          static_cast<Driver*>(self)->on_message(message);
          gst_message_unref(message);
          return GST_BUS_DROP;
        },
        this, nullptr);
    // cudaipcsink listens for errors by this signal. As in any application, it hears them first.
    const auto on_error =
        +[](GstBus*, GstMessage* message, Driver* self) { self->on_message(message); };
    gst_bus_enable_sync_message_emission(bus);
    g_signal_connect_after(bus, "sync-message::error", G_CALLBACK(on_error), this);
  }

  // Stamp sinks outlive their pipeline, and so do the frames that they hold.
  void destroy(const std::string& name) {
    const Element pipeline = pipelines_.at(name);
    pipelines_.erase(pipelines_.find(name));
    gst_element_set_state(pipeline.get(), GST_STATE_NULL);
    GstIterator* elements = gst_bin_iterate_recurse(GST_BIN(pipeline.get()));
    g_auto(GValue) item = G_VALUE_INIT;
    while (gst_iterator_next(elements, &item) == GST_ITERATOR_OK) {
      const Element element = adopt(GST_ELEMENT(g_value_dup_object(&item)));
      const std::string element_name = GST_ELEMENT_NAME(element.get());
      if (find_property(element.get(), "report") != nullptr) survivors_[element_name] = element;
      if (find_property(element.get(), "ipc-stats") != nullptr) {
        final_[element_name] = get_property(element.get(), "ipc-stats");
      }
    }
    gst_iterator_free(elements);
  }

  Element find(const std::string& name) {
    for (auto& [ignored, pipeline] : pipelines_) {
      if (auto* found = gst_bin_get_by_name(GST_BIN(pipeline.get()), name.c_str())) {
        return adopt(found);
      }
    }
    if (survivors_.contains(name)) return survivors_[name];
    throw std::runtime_error("there is no element " + name);
  }

  // Runs on the thread that posts, so that records are printed in the stream's order.
  // NOLINTNEXTLINE(bugprone-exception-escape): better to abort than to unwind through GStreamer.
  void on_message(GstMessage* message) noexcept {
    const GstMessageType type = GST_MESSAGE_TYPE(message);
    Json line;
    if (type == GST_MESSAGE_ERROR || type == GST_MESSAGE_WARNING) {
      line = describe_problem(message);
    } else if (type == GST_MESSAGE_EOS) {
      line["event"] = "eos";
    } else if (type == GST_MESSAGE_ELEMENT || type == GST_MESSAGE_PROPERTY_NOTIFY) {
      const GstStructure* content = gst_message_get_structure(message);
      line = to_json(content);
      line["event"] = type == GST_MESSAGE_ELEMENT ? gst_structure_get_name(content) : "notify";
    }
    if (!line.is_null()) {
      line["from"] = GST_MESSAGE_SRC_NAME(message);
      print(line);
    }
    if (type == GST_MESSAGE_ERROR) failed_ = true;
    if (type == GST_MESSAGE_ERROR || type == GST_MESSAGE_EOS) {
      ended_ = true;
      eventfd_write(wake_, 1);
    } else if (type == GST_MESSAGE_LATENCY) {
      latency_changed_ = true;
      eventfd_write(wake_, 1);
    }
  }

  std::map<std::string, Element> pipelines_;
  std::map<std::string, Element> survivors_;
  Json final_ = Json::object();
  std::string input_;
  std::vector<File> taken_fds_;
  bool exit_at_end_ = false;
  const int wake_ = eventfd(0, EFD_CLOEXEC);
  std::atomic<bool> ended_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> latency_changed_ = false;
};

}  // namespace

int main(int argc, char** argv) {
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  gst_init(&argc, &argv);
  try {
    return Driver().run(signalfd(-1, &stop_signals, SFD_CLOEXEC));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pipeline-driver: %s\n", error.what());
    return 2;
  }
}
