#include "pipeline.hpp"

#include <stdexcept>

namespace cudaipc::bench {
namespace {

using gst::Ref;

void require(bool condition, const char* failure) {
  if (!condition) throw std::runtime_error(failure);
}

Ref<GstPad> new_pad(GstPadDirection direction, Pipeline* owner) {
  Ref<GstPad> pad(GST_PAD(gst_object_ref_sink(gst_pad_new(nullptr, direction))));
  gst_pad_set_element_private(pad.get(), owner);
  return pad;
}

// Without checks, because a stock source answers no caps query until it has a producer.
void link_pads(GstPad* source, GstPad* sink) {
  require(gst_pad_link_full(source, sink, GST_PAD_LINK_CHECK_NOTHING) == GST_PAD_LINK_OK,
          "the pipeline's open pad could not be linked");
}

Pipeline& owner_of(GstPad* pad) {
  return *static_cast<Pipeline*>(gst_pad_get_element_private(pad));
}

constexpr const char* kLabel = "person";
constexpr guint kBoxSize = 16;

double score_of(uint32_t box) {
  return 1.0 / (box + 3);
}

void attach_boxes(GstBuffer* buffer, uint32_t count) {
  for (uint32_t box = 0; box < count; ++box) {
    gst_video_region_of_interest_meta_add_param(
        gst_buffer_add_video_region_of_interest_meta(buffer, kLabel, box, box, kBoxSize, kBoxSize),
        gst_structure_new("detection", "score", G_TYPE_DOUBLE, score_of(box), nullptr));
  }
}

uint32_t count_right_boxes(GstBuffer* buffer) {
  uint32_t count = 0;
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    auto* box = reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta);
    const GstStructure* param = gst_video_region_of_interest_meta_get_param(box, "detection");
    double score = 0;
    if (param != nullptr && gst_structure_get_double(param, "score", &score) &&
        score == score_of(box->x) && box->roi_type == g_quark_from_static_string(kLabel)) {
      ++count;
    }
  }
  return count;
}

}  // namespace

Pipeline::Pipeline(const std::string& description, const std::string& caps)
    : caps_(gst_caps_from_string(caps.c_str())),
      pipeline_(GST_ELEMENT(gst_object_ref_sink(gst_pipeline_new(nullptr)))) {
  require(caps_ != nullptr, "the caps are malformed");
  GError* raw_error = nullptr;
  GstElement* bin = gst_parse_bin_from_description_full(description.c_str(), FALSE, nullptr,
                                                        GST_PARSE_FLAG_FATAL_ERRORS, &raw_error);
  const Ref<GError> error(raw_error);
  require(bin != nullptr, error ? error->message : "the pipeline is malformed");
  gst_bin_add(GST_BIN(pipeline_.get()), bin);

  // With a base time of zero on the system clock, a PTS means the same in every process.
  const Ref<GstClock> clock(gst_system_clock_obtain());
  gst_pipeline_use_clock(GST_PIPELINE(pipeline_.get()), clock.get());
  gst_element_set_start_time(pipeline_.get(), GST_CLOCK_TIME_NONE);
  gst_element_set_base_time(pipeline_.get(), 0);

  const Ref<GstBus> bus(gst_element_get_bus(pipeline_.get()));
  gst_bus_set_sync_handler(bus.get(), on_message, this, nullptr);
  if (const Gpu* gpu = Gpu::get()) {
    GstContext* context = gst_context_new_cuda_context(gpu->context());
    gst_element_set_context(pipeline_.get(), context);
    gst_context_unref(context);
  }
  // The parser leaves a demuxer's downstream unlinked for now, so a file's pipeline is not fed.
  const bool has_source = GST_OBJECT_FLAG_IS_SET(bin, GST_ELEMENT_FLAG_SOURCE);
  const Ref<GstPad> sink_pad(gst_bin_find_unlinked_pad(GST_BIN(bin), GST_PAD_SINK));
  const Ref<GstPad> source_pad(gst_bin_find_unlinked_pad(GST_BIN(bin), GST_PAD_SRC));
  if (sink_pad && !has_source) attach_input(sink_pad.get());
  if (source_pad) attach_output(source_pad.get());
}

Pipeline::~Pipeline() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  if (pool_) gst_buffer_pool_set_active(pool_.get(), FALSE);
}

void Pipeline::attach_input(GstPad* sink_pad) {
  require(gst_video_info_from_caps(&input_info_, caps_.get()) != FALSE, "the caps are not video");
  input_pad_ = new_pad(GST_PAD_SRC, this);
  gst_pad_set_query_function(input_pad_.get(), on_query);
  gst_pad_set_active(input_pad_.get(), TRUE);
  link_pads(input_pad_.get(), sink_pad);
}

void Pipeline::attach_output(GstPad* source_pad) {
  output_pad_ = new_pad(GST_PAD_SINK, this);
  gst_pad_set_chain_function(output_pad_.get(), on_buffer);
  gst_pad_set_event_function(output_pad_.get(), on_event);
  gst_pad_set_query_function(output_pad_.get(), on_query);
  gst_pad_set_active(output_pad_.get(), TRUE);
  link_pads(source_pad, output_pad_.get());
}

void Pipeline::set_state(GstState state) {
  require(gst_element_set_state(pipeline_.get(), state) != GST_STATE_CHANGE_FAILURE,
          "the pipeline would not start");
  if (input_pad_ && !pool_ && state == GST_STATE_PLAYING) start_stream();
}

void Pipeline::start_stream() {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_push_event(input_pad_.get(), gst_event_new_stream_start("bench"));
  gst_pad_push_event(input_pad_.get(), gst_event_new_caps(caps_.get()));
  gst_pad_push_event(input_pad_.get(), gst_event_new_segment(&segment));

  const Ref<GstQuery> query(gst_query_new_allocation(caps_.get(), TRUE));
  GstBufferPool* proposed = nullptr;
  if (gst_pad_peer_query(input_pad_.get(), query.get()) &&
      gst_query_get_n_allocation_pools(query.get()) > 0) {
    gst_query_parse_nth_allocation_pool(query.get(), 0, &proposed, nullptr, nullptr, nullptr);
  }
  const bool on_gpu = gst_caps_features_contains(gst_caps_get_features(caps_.get(), 0),
                                                 GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) != FALSE;
  require(proposed != nullptr || !on_gpu, "the sink proposed no pool");
  pool_.reset(proposed != nullptr ? proposed : gst_video_buffer_pool_new());
  GstStructure* config = gst_buffer_pool_get_config(pool_.get());
  gst_buffer_pool_config_set_params(config, caps_.get(), input_info_.size, 0, 0);
  gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  // A pool may refuse once, and leave the configuration that it would rather have.
  require(gst_buffer_pool_set_config(pool_.get(), config) ||
              gst_buffer_pool_set_config(pool_.get(), gst_buffer_pool_get_config(pool_.get())),
          "the pool refused its configuration");
  require(gst_buffer_pool_set_active(pool_.get(), TRUE) != FALSE, "the pool would not start");
}

Sent Pipeline::send(const Work& work) {
  GstBuffer* acquired = nullptr;
  require(gst_buffer_pool_acquire_buffer(pool_.get(), &acquired, nullptr) == GST_FLOW_OK,
          "the pool gave no buffer");
  Ref<GstBuffer> buffer(acquired);
  attach_boxes(acquired, work.boxes);
  Sent sent;
  sent.begun = sent.push_start = now();
  GST_BUFFER_PTS(acquired) = sent.begun;
  if (work.write) {
    {
      const Mapping mapping(acquired, input_info_, GST_MAP_WRITE);
      if (work.kernel != 0) Gpu::spin(mapping.pixels().stream, work.kernel);
      mapping.pixels().fill(stamp_of(sent.begun));
      if (!mapping.has_own_stream()) mapping.pixels().wait();
    }
    sent.push_start = now();
  }
  const GstFlowReturn flow = gst_pad_push(input_pad_.get(), buffer.release());
  sent.push_end = now();
  if (flow != GST_FLOW_OK)
    throw std::runtime_error(std::string("a push gave ") + gst_flow_get_name(flow));
  return sent;
}

void Pipeline::send_end_of_stream() {
  if (input_pad_) gst_pad_push_event(input_pad_.get(), gst_event_new_eos());
}

std::string Pipeline::stats() const {
  const Ref<GstElement> element(gst_bin_get_by_name(GST_BIN(pipeline_.get()), "ipc"));
  if (!element ||
      g_object_class_find_property(G_OBJECT_GET_CLASS(element.get()), "ipc-stats") == nullptr) {
    return {};
  }
  GstStructure* raw = nullptr;
  g_object_get(element.get(), "ipc-stats", &raw, nullptr);
  const Ref<GstStructure> stats(raw);
  if (!stats) return {};
  gst_structure_remove_field(stats.get(), "consumers");
  return Ref<gchar>(gst_structure_to_string(stats.get())).get();
}

GstFlowReturn Pipeline::on_buffer(GstPad* pad, GstObject* /*parent*/, GstBuffer* buffer) {
  const Ref<GstBuffer> owned(buffer);
  Pipeline& self = owner_of(pad);
  try {
    self.meter_.arrive(GST_BUFFER_PTS(buffer), [&](const auto& read) {
      read(Mapping(buffer, self.output_info_, GST_MAP_READ).pixels());
    });
    self.boxes_in_last_frame_.store(count_right_boxes(buffer), std::memory_order_relaxed);
    return GST_FLOW_OK;
  } catch (const std::exception& error) {
    note_failure(error.what());
    return GST_FLOW_ERROR;
  }
}

gboolean Pipeline::on_event(GstPad* pad, GstObject* /*parent*/, GstEvent* event) {
  const Ref<GstEvent> owned(event);
  Pipeline& self = owner_of(pad);
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) self.ended_ = true;
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return TRUE;
  GstCaps* caps = nullptr;
  gst_event_parse_caps(event, &caps);
  return gst_video_info_from_caps(&self.output_info_, caps);
}

gboolean Pipeline::on_query(GstPad* pad, GstObject* parent, GstQuery* query) {
  switch (GST_QUERY_TYPE(query)) {
    case GST_QUERY_CAPS: {
      GstCaps* filter = nullptr;
      gst_query_parse_caps(query, &filter);
      GstCaps* caps = owner_of(pad).caps_.get();
      const Ref<GstCaps> result(filter != nullptr ? gst_caps_intersect(filter, caps)
                                                  : gst_caps_ref(caps));
      gst_query_set_caps_result(query, result.get());
      return TRUE;
    }
    case GST_QUERY_ALLOCATION:
      gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
      return TRUE;
    case GST_QUERY_LATENCY:
      gst_query_set_latency(query, FALSE, 0, GST_CLOCK_TIME_NONE);
      return TRUE;
    default:
      return gst_pad_query_default(pad, parent, query);
  }
}

GstBusSyncReply Pipeline::on_message(GstBus* /*bus*/, GstMessage* message, gpointer self) {
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS) static_cast<Pipeline*>(self)->ended_ = true;
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
    GError* raw_error = nullptr;
    gchar* raw_detail = nullptr;
    gst_message_parse_error(message, &raw_error, &raw_detail);
    const Ref<GError> error(raw_error);
    const Ref<gchar> detail(raw_detail);
    note_failure(std::string(error->message) + " " + (detail ? detail.get() : ""));
  }
  gst_message_unref(message);
  return GST_BUS_DROP;
}

}  // namespace cudaipc::bench
