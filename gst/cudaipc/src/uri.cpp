#include "cudaipc/src/uri.hpp"

#include <array>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "cudaipc/element.hpp"

namespace cudaipc::gst {
namespace {

// A property from a URI, kept by apply_uri() until the whole URI has been checked.
struct Setting {
  GParamSpec* property;
  Value value;
};

[[noreturn]] void reject(const std::string& why) {
  throw Error(Errc::InvalidArgument, why + " Write cudaipc:///path/to/socket?property=value.");
}

std::string unescaped(std::string_view text) {
  const Ref<gchar> plain(g_uri_unescape_string(std::string(text).c_str(), nullptr));
  if (!plain) reject("\"" + printable(text) + "\" has a broken % escape.");
  return plain.get();
}

Setting parse_setting(GObject* source, std::string_view text) {
  const size_t equals = text.find('=');
  const std::string name = unescaped(text.substr(0, equals));
  GParamSpec* property = g_object_class_find_property(G_OBJECT_GET_CLASS(source), name.c_str());
  if (equals == std::string_view::npos || property == nullptr ||
      property->owner_type != source_type() || (property->flags & G_PARAM_WRITABLE) == 0) {
    reject("\"" + printable(text) + "\" does not set a property of cudaipcsrc.");
  }
  Value value(property->value_type);
  if (gst_value_deserialize(value.get(), unescaped(text.substr(equals + 1)).c_str()) == FALSE ||
      g_param_value_validate(property, value.get()) != FALSE) {
    reject("\"" + printable(text) + "\" is not a value that the property takes.");
  }
  return {property, std::move(value)};
}

void apply_uri(GObject* source, std::string_view uri) {
  if (!is_uri(uri)) reject("The URI does not begin with cudaipc://.");
  uri.remove_prefix(kUriScheme.size());
  size_t end = uri.find('?');
  const std::string address = unescaped(uri.substr(0, end));
  std::vector<Setting> settings;
  while (end != std::string_view::npos) {
    uri.remove_prefix(end + 1);
    end = uri.find('&');
    if (end != 0 && !uri.empty()) settings.push_back(parse_setting(source, uri.substr(0, end)));
  }
  g_object_set(source, "address", address.empty() ? kDefaultAddress : address.c_str(), nullptr);
  for (Setting& setting : settings) {
    g_object_set_property(source, setting.property->name, setting.value.get());
  }
}

gboolean set_uri(GstURIHandler* handler, const gchar* uri, GError** error) {
  try {
    apply_uri(G_OBJECT(handler), uri);
    return TRUE;
  } catch (const std::exception& problem) {
    g_set_error_literal(error, GST_URI_ERROR, GST_URI_ERROR_BAD_URI, problem.what());
    return FALSE;
  }
}

gchar* get_uri(GstURIHandler* handler) {
  gchar* text = nullptr;
  g_object_get(handler, "address", &text, nullptr);
  Ref<gchar> address(text);
  if (is_uri(address.get())) return address.release();
  const Ref<gchar> escaped(g_uri_escape_string(address.get(), "/@", FALSE));
  return g_strconcat(std::string(kUriScheme).c_str(), escaped.get(), nullptr);
}

void init_interface(gpointer interface, gpointer /*data*/) {
  auto* handler = static_cast<GstURIHandlerInterface*>(interface);
  handler->get_type = [](GType) { return GST_URI_SRC; };
  handler->get_protocols = [](GType) {
    static constexpr std::array<const gchar*, 2> kProtocols{"cudaipc", nullptr};
    return kProtocols.data();
  };
  handler->get_uri = get_uri;
  handler->set_uri = set_uri;
}

}  // namespace

void add_uri_handler(GType source_type) {
  const GInterfaceInfo info{init_interface, nullptr, nullptr};
  g_type_add_interface_static(source_type, GST_TYPE_URI_HANDLER, &info);
}

}  // namespace cudaipc::gst
