// The floor of the video rows: NVDEC driven directly, from packets in memory. It takes commands as
// bench-worker does. nvdec_plan.py decides which packets it feeds.
#include <atomic>
#include <chrono>
#include <deque>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "decoder.hpp"

namespace cudaipc::bench {
namespace {

using Json = nlohmann::json;

cudaVideoCodec codec_of(const Json& request) {
  return request.at("codec") == "hevc" ? cudaVideoCodec_HEVC : cudaVideoCodec_H264;
}

// Carries out the commands on standard input. main() owns it, and calls it on the main thread.
class Worker {
 public:
  Json answer(const Json& request) {
    static const std::map<std::string, Json (Worker::*)(const Json&)> commands{
        {"start", &Worker::start}, {"count_engines", &Worker::count_engines},
        {"open", &Worker::open},   {"sample", &Worker::sample},
        {"time", &Worker::time},
    };
    try {
      return (this->*commands.at(request.at("command")))(request);
    } catch (const std::exception& error) {
      decoders_.clear();  // Their parsers may be in the middle of a job.
      return {{"error", error.what()}};
    }
  }

 private:
  Json start(const Json& /*request*/) {
    try {
      driver_ = std::make_unique<Driver>();
      return {{"missing", ""}};
    } catch (const std::runtime_error& error) {
      return {{"missing", std::string("there is no NVDEC: ") + error.what()}};
    }
  }

  Json count_engines(const Json& request) {
    return {{"engines", driver_->count_engines(codec_of(request))}};
  }

  // Sessions are slow to make, so they are kept for as long as the file is the same.
  Json open(const Json& request) {
    const auto path = request.at("path").get<std::string>();
    if (std::exchange(path_, path) != path) decoders_.clear();
    std::ifstream file(path, std::ios::binary);
    packets_.clear();
    for (const Json& listed : request.at("packets")) {
      Packet& packet = packets_.emplace_back();
      packet.frame = listed.at("frame");
      packet.bytes.resize(listed.at("size"));
      if (!file.read(reinterpret_cast<char*>(packet.bytes.data()), std::ssize(packet.bytes)))
        throw std::runtime_error(path + " could not be read");
    }
    while (decoders_.size() < request.at("decoders").get<size_t>())
      decoders_.emplace_back(*driver_, codec_of(request));
    const Job first{{&packets_.at(0)}, {packets_.at(0).frame}};
    on_threads(decoders_.size(), [&](Decoder& decoder) { decoder.run(first); });
    return Json::object();
  }

  // Gives the luma at some points of each frame of each job.
  Json sample(const Json& request) {
    const std::vector<Job> jobs = jobs_of(request);
    std::vector<Json> levels(jobs.size(), Json::array());
    share_out(jobs.size(), decoders_.size(), [&](Decoder& decoder, size_t job) {
      decoder.run(jobs[job], [&] {
        const std::vector<unsigned char> row = decoder.read_row(request.at("row"));
        Json& frame = levels[job].emplace_back(Json::array());
        for (const size_t column : request.at("columns")) frame.push_back(row.at(column));
      });
    });
    return {{"levels", levels}};
  }

  Json time(const Json& request) {
    const std::vector<Job> jobs = jobs_of(request);
    const auto start = std::chrono::steady_clock::now();
    share_out(jobs.size(), request.at("decoders"),
              [&](Decoder& decoder, size_t job) { decoder.run(jobs[job]); });
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    return {{"seconds", took.count()}};
  }

  std::vector<Job> jobs_of(const Json& request) const {
    std::vector<Job> jobs;
    for (const Json& listed : request.at("jobs")) {
      Job& job = jobs.emplace_back();
      listed.at("frames").get_to(job.frames);
      for (const size_t place : listed.at("packets")) job.packets.push_back(&packets_.at(place));
    }
    return jobs;
  }

  // A decoder takes the next job as soon as it is free.
  void share_out(size_t jobs, size_t decoders, const std::function<void(Decoder&, size_t)>& run) {
    std::atomic<size_t> next = 0;
    on_threads(decoders, [&](Decoder& decoder) {
      for (size_t job = next++; job < jobs; job = next++) run(decoder, job);
    });
  }

  void on_threads(size_t count, const std::function<void(Decoder&)>& work) {
    std::vector<std::future<void>> threads;
    threads.reserve(count);
    for (size_t n = 0; n < count; ++n) {
      threads.push_back(std::async(std::launch::async, [&, n] {
        driver_->enter();
        work(decoders_.at(n));
      }));
    }
    for (std::future<void>& thread : threads) thread.get();
  }

  std::unique_ptr<Driver> driver_;
  std::string path_;
  std::vector<Packet> packets_;
  std::deque<Decoder> decoders_;
};

}  // namespace
}  // namespace cudaipc::bench

// NOLINTNEXTLINE(bugprone-exception-escape): a line that is not JSON is a bug in bench.py.
int main() {
  cudaipc::bench::Worker worker;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << worker.answer(cudaipc::bench::Json::parse(line)).dump() << '\n' << std::flush;
}
