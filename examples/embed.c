/* An application that embeds both elements: it relays the stream at one address to another, where a
 * real one would also draw on it or record it. It reports its clients, and its figures at the end.
 *
 *   cc embed.c $(pkg-config --cflags --libs gstreamer-1.0) -o embed
 *   ./embed /tmp/cam0 /tmp/relayed
 */
#include <gst/gst.h>

/* Runs on a thread of the plugin's, so it must not block. */
static void on_clients_changed(GObject* sink, GParamSpec* property, gpointer unused) {
  (void)property;
  (void)unused;
  guint clients = 0;
  g_object_get(sink, "num-clients", &clients, NULL);
  g_print("clients: %u\n", clients);
}

static void print_figure(GstElement* element, const char* name) {
  GstStructure* stats = NULL;
  guint64 figure = 0;
  g_object_get(element, "ipc-stats", &stats, NULL);
  gst_structure_get_uint64(stats, name, &figure);
  g_print("%s: %" G_GUINT64_FORMAT "\n", name, figure);
  gst_structure_free(stats);
}

/* True at the end of the stream. A producer that crashes is an error. */
static gboolean run(GstElement* pipeline) {
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  g_autoptr(GstMessage) end =
      gst_bus_timed_pop_filtered(bus, GST_CLOCK_TIME_NONE, GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  if (GST_MESSAGE_TYPE(end) == GST_MESSAGE_EOS) return TRUE;
  g_autoptr(GError) error = NULL;
  gst_message_parse_error(end, &error, NULL);
  g_printerr("%s\n", error->message);
  return FALSE;
}

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  if (argc != 3) {
    g_printerr("usage: %s FROM_ADDRESS TO_ADDRESS\n", argv[0]);
    return 2;
  }

  /* Loading the plugin takes the plain element names over from GStreamer's nvcodec plugin. */
  g_autoptr(GstPlugin) plugin = gst_plugin_load_by_name("cudaipc");
  if (plugin == NULL) {
    g_printerr("The cudaipc plugin was not found: add its folder to GST_PLUGIN_PATH\n");
    return 1;
  }

  /* Addresses are set as properties, so that no character in them needs quoting. */
  GstElement* source = gst_element_factory_make("cudaipcsrc", NULL);
  g_object_set(source, "address", argv[1], NULL);
  gst_util_set_object_arg(G_OBJECT(source), "delivery", "lossless");
  gst_util_set_object_arg(G_OBJECT(source), "io-mode", "import");
  GstElement* sink = gst_element_factory_make("cudaipcsink", NULL);
  g_object_set(sink, "address", argv[2], "wait-for-clients", 1, "sync", FALSE, NULL);
  g_signal_connect(sink, "notify::num-clients", G_CALLBACK(on_clients_changed), NULL);

  g_autoptr(GstElement) pipeline = gst_pipeline_new(NULL);
  gst_bin_add_many(GST_BIN(pipeline), source, sink, NULL);
  if (!gst_element_link(source, sink) || !run(pipeline)) return 1;
  print_figure(source, "received");
  print_figure(sink, "published");
  return 0;
}
