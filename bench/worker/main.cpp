// One process of the benchmark. It answers each line of JSON on its standard input with one line,
// and outlives many measurements, because a CUDA context is slow to make. bench.py drives it.
#include <unistd.h>

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "floor.hpp"
#include "pipeline.hpp"

namespace cudaipc::bench {
namespace {

using Json = nlohmann::json;

// Carries out the commands on standard input. main() owns it, and calls it on the main thread.
class Worker {
 public:
  Json answer(const Json& request) {
    static const std::map<std::string, Json (Worker::*)(const Json&)> commands{
        {"start", &Worker::start},   {"load", &Worker::load},       {"open", &Worker::open},
        {"play", &Worker::play},     {"push", &Worker::push},       {"watch", &Worker::watch},
        {"report", &Worker::report}, {"inspect", &Worker::inspect}, {"close", &Worker::close},
    };
    Json reply = Json::object();
    std::string failure;
    try {
      reply.update((this->*commands.at(request.at("command")))(request));
    } catch (const std::exception& error) {
      failure = error.what();
    }
    // What an element posted says more than the failed call that followed.
    if (std::string posted = take_failure(); !posted.empty()) failure = std::move(posted);
    if (!failure.empty()) reply["error"] = failure;
    return reply;
  }

 private:
  Json start(const Json& request) {
    const bool has_gpu = request.at("gpu").get<bool>() && Gpu::open();
    return {{"gpu", has_gpu ? Json(Gpu::name()) : Json()},
            {"gstreamer", gst::Ref<gchar>(gst_version_string()).get()}};
  }

  Json load(const Json& request) {
    for (const std::string path : request.at("plugins")) {
      GError* raw_error = nullptr;
      GstPlugin* plugin = gst_plugin_load_file(path.c_str(), &raw_error);
      const gst::Ref<GError> error(raw_error);
      if (plugin == nullptr)
        throw std::runtime_error(error ? error->message : path + " did not load");
      gst_object_unref(plugin);
    }
    const gst::Ref<GstElementFactory> decoder(gst_element_factory_find("nvh264dec"));
    const gst::Ref<GstElementFactory> upload(gst_element_factory_find("cudaupload"));
    return {{"nvdec", decoder != nullptr}, {"nvcodec", upload != nullptr}};
  }

  Json open(const Json& request) {
    if (request.contains("listen")) {
      bare_producer_ =
          std::make_unique<BareProducer>(request.at("listen"), request.at("frame_bytes"));
      outlets_.push_back(bare_producer_.get());
    }
    if (request.contains("connect")) {
      bare_consumer_ = std::make_unique<BareConsumer>(request.at("connect"));
      meters_.push_back(&bare_consumer_->meter());
    }
    const auto state = request.value("paused", false) ? GST_STATE_PAUSED : GST_STATE_PLAYING;
    for (const std::string description : request.value("pipelines", Json::array())) {
      Pipeline& pipeline =
          *pipelines_.emplace_back(std::make_unique<Pipeline>(description, request.at("caps")));
      if (pipeline.takes_frames()) outlets_.push_back(&pipeline);
      if (Meter* meter = pipeline.meter()) meters_.push_back(meter);
      pipeline.set_state(state);
    }
    return Json::object();
  }

  Json play(const Json& /*request*/) {
    for (const auto& pipeline : pipelines_) pipeline->set_state(GST_STATE_PLAYING);
    return Json::object();
  }

  Json push(const Json& request) {
    const Schedule schedule{
        .rate = request.at("rate"),
        .seconds = request.at("seconds"),
        .frames = request.value("frames", UINT64_MAX),
        .work = {.write = request.value("write", false),
                 .kernel = request.value("kernel", uint64_t{0}),
                 .boxes = request.value("boxes", uint32_t{0})},
        .record = request.value("record", false),
    };
    const Run run = run_schedule(schedule, outlets_);
    if (request.value("end", false)) {
      for (const auto& pipeline : pipelines_) pipeline->send_end_of_stream();
    }
    Json streams = Json::array();
    for (const auto& records : run.records) {
      Json& rows = streams.emplace_back(Json::array());
      for (const Sent& sent : records) rows.push_back({sent.begun, sent.push_start, sent.push_end});
    }
    return {{"start", run.start},
            {"end", run.end},
            {"cpu", run.cpu_time},
            {"pushed", run.pushed},
            {"streams", streams}};
  }

  Json watch(const Json& request) {
    static const std::map<std::string, Reading> readings{
        {"nothing", Reading::Nothing}, {"finish", Reading::Finish}, {"ends", Reading::Ends},
        {"whole", Reading::Whole},     {"kernel", Reading::Kernel},
    };
    for (Meter* meter : meters_)
      meter->watch(readings.at(request.at("reading")), request.value("record", false));
    cpu_when_watched_ = process_cpu_time();
    return Json::object();
  }

  Json report(const Json& /*request*/) {
    const uint64_t cpu = process_cpu_time() - cpu_when_watched_;
    Json streams = Json::array();
    for (const Meter* meter : meters_) {
      const ConsumerCounters counters = meter->counters();
      Json rows = Json::array();
      for (const Arrival& arrival : counters.records)
        rows.push_back({arrival.pts, arrival.time, arrival.stamp});
      streams.push_back({{"frames", counters.frames},
                         {"first", counters.first},
                         {"last", counters.last},
                         {"records", rows}});
    }
    const bool ended = std::ranges::all_of(pipelines_, &Pipeline::ended);
    return {{"cpu", cpu}, {"streams", streams}, {"ended", ended}};
  }

  Json inspect(const Json& /*request*/) {
    return {{"gpu_bytes", Gpu::get() != nullptr ? Gpu::used_bytes() : 0},
            {"stats", pipelines_.empty() ? "" : pipelines_.front()->stats()},
            {"boxes", pipelines_.empty() ? 0 : pipelines_.front()->boxes_in_last_frame()}};
  }

  Json close(const Json& /*request*/) {
    *this = {};
    take_failure();  // Peers that stop at the same time make each other complain.
    return Json::object();
  }

  std::vector<std::unique_ptr<Pipeline>> pipelines_;
  std::unique_ptr<BareProducer> bare_producer_;
  std::unique_ptr<BareConsumer> bare_consumer_;
  std::vector<Sender*> outlets_;
  std::vector<Meter*> meters_;
  uint64_t cpu_when_watched_ = 0;
};

}  // namespace
}  // namespace cudaipc::bench

// NOLINTNEXTLINE(bugprone-exception-escape): a line that is not JSON is a bug in bench.py.
int main() {
  using cudaipc::bench::Json;
  gst_init(nullptr, nullptr);
  g_thread_pool_set_max_unused_threads(0);  // They would be counted in the next measurement.
  cudaipc::bench::Worker worker;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout
        << worker.answer(Json::parse(line)).dump(-1, ' ', false, Json::error_handler_t::replace)
        << '\n'
        << std::flush;
  }
  _exit(0);  // Stock elements can hang while they stop.
}
