// Times what cudaipcoverlay does to draw boxes, beside one copy of the frame. It answers each line
// of JSON on its standard input with one line. bench.py drives it.
#include <algorithm>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "cuda/driver.hpp"
#include "cuda/fence.hpp"
#include "draw/box_drawer.hpp"
#include "memory/region.hpp"

namespace cudaipc::bench {
namespace {

using Json = nlohmann::json;
using Work = std::function<void()>;

double microseconds_since(Deadline start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

// People of many sizes, as in a crowd, so that many overlap.
std::vector<Box> crowd(const VideoFormat& format, size_t count) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): each run draws the same.
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  std::vector<Box> boxes(count);
  for (Box& box : boxes) {
    const int64_t height = format.height() / 10 + below(format.height() / 4);
    box = {below(format.width() - height / 2),
           below(format.height() - height),
           height / 2,
           height,
           "person",
           static_cast<float>(50 + below(50)) / 100};
  }
  return boxes;
}

// Two frames, and the stream that works on them. One request owns it.
class Bench {
 public:
  explicit Bench(const Json& request)
      : gpu_(Gpu::primary(0)),
        scope_(*gpu_),
        stream_(gpu_->copy_stream()),
        format_(VideoFormat::make("NV12", request.at("size")[0], request.at("size")[1])),
        layout_(format_.device_layout()),
        memory_(allocate_private(gpu_, 2 * layout_.size)),
        boxes_(crowd(format_, request.at("boxes"))) {}

  void draw() { draw_boxes(format_, frame(0), boxes_, gpu_.get(), stream_); }
  void copy() { queue_copy(format_, frame(0), frame(1), gpu_.get(), stream_); }

  // From the call until the work has finished.
  double call_us(const Work& work, double seconds) {
    std::vector<double> times;
    for (const Deadline began = Clock::now();
         times.size() < 9 || microseconds_since(began) < seconds * 1e6;) {
      const Deadline start = Clock::now();
      work();
      finish();
      times.push_back(microseconds_since(start));
    }
    return median(std::move(times));
  }

  // The time on the GPU, of calls that were all queued before the first could start.
  double gpu_us(const Work& work) {
    constexpr uint64_t kBlockerBytes = uint64_t{256} << 20;
    constexpr int kCalls = 100;
    const auto blocker = allocate_private(gpu_, 2 * kBlockerBytes);
    const CUdeviceptr half = device_pointer(blocker->base());
    std::vector<double> times;
    for (int round = 0; round < 15; ++round) {
      for (int copy = 0; copy < 40; ++copy) {
        check_cuda(driver().cuMemcpyDtoDAsync(half + kBlockerBytes, half, kBlockerBytes, stream_),
                   "cuMemcpyDtoDAsync");
      }
      Fence unblocked;
      unblocked.record(gpu_, stream_);
      for (int call = 0; call < kCalls; ++call) work();
      const bool caught_up = unblocked.has_passed();
      while (!unblocked.has_passed()) continue;
      const Deadline start = Clock::now();
      finish();
      if (!caught_up) times.push_back(microseconds_since(start) / kCalls);
    }
    if (times.empty()) throw std::runtime_error("the calls could not be queued ahead of the GPU");
    return median(std::move(times));
  }

  // Whether the frame is what the CPU draws on the same pixels.
  bool equals_the_cpus_drawing() {
    Bytes wanted(layout_.size, std::byte{100});
    Bytes found(layout_.size);
    copy_now(format_, {wanted.data(), false, layout_}, frame(0), gpu_.get());
    draw();
    copy_now(format_, frame(0), {found.data(), false, layout_}, gpu_.get());
    draw_boxes(format_, {wanted.data(), false, layout_}, boxes_, nullptr, nullptr);
    return found == wanted;
  }

 private:
  [[nodiscard]] Picture frame(size_t number) const {
    return {memory_->base() + number * layout_.size, true, layout_};
  }

  void finish() { check_cuda(driver().cuStreamSynchronize(stream_), "cuStreamSynchronize"); }

  std::shared_ptr<Gpu> gpu_;
  Gpu::Scope scope_;
  CUstream stream_;
  VideoFormat format_;
  Layout layout_;
  std::shared_ptr<Region> memory_;
  std::vector<Box> boxes_;
};

Json answer(const Json& request) {
  if (request.at("command") == "start") return {{"missing", ""}};
  Bench bench(request);
  const Work draw = [&] { bench.draw(); };
  const Work copy = [&] { bench.copy(); };
  Json figures{{"verified", 1}, {"wrong", bench.equals_the_cpus_drawing() ? 0 : 1}};
  figures["call_us"] = bench.call_us(draw, request.at("seconds"));
  figures["copy_call_us"] = bench.call_us(copy, request.at("seconds"));
  if (request.at("times_gpu")) {
    figures["gpu_us"] = bench.gpu_us(draw);
    figures["copy_us"] = bench.gpu_us(copy);
  }
  return figures;
}

}  // namespace
}  // namespace cudaipc::bench

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to write the answer could escape.
int main() {
  using cudaipc::bench::Json;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = cudaipc::bench::answer(Json::parse(line));
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply.dump() << '\n' << std::flush;
  }
}
