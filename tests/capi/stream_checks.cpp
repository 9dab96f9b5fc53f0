// Claims about streams and contexts in cudaipc.h.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <iterator>
#include <thread>

#include "../support/kit/spin_kernel.hpp"
#include "claims.hpp"

extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned int flags, CUdevice device);

namespace {

using namespace claims;

constexpr size_t kRowBytes = size_t{kSide} * 3;

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

// Null on the simulated driver, which has no graphs.
const auto kBeginCapture = reinterpret_cast<decltype(&cuStreamBeginCapture)>(
    dlsym(RTLD_DEFAULT, "cuStreamBeginCapture_v2"));
const auto kEndCapture =
    reinterpret_cast<decltype(&cuStreamEndCapture)>(dlsym(RTLD_DEFAULT, "cuStreamEndCapture"));
const auto kIsCapturing =
    reinterpret_cast<decltype(&cuStreamIsCapturing)>(dlsym(RTLD_DEFAULT, "cuStreamIsCapturing"));
const bool kIsSimulated = kBeginCapture == nullptr;

// For the simulated driver. Call it before anything uses that.
void inject(const char* failure) {
  EXPECT(setenv("CUDAIPC_SIM_FAIL", failure, 1) == 0);
}

// A context, which it makes current, with a non-blocking stream.
struct Lane {
  enum class Kind : uint8_t { Primary, Own };

  explicit Lane(Kind kind) {
    DRIVER(cuInit(0));
    DRIVER(kind == Kind::Own ? cuCtxCreate_v2(&context, 0, 0)
                             : cuDevicePrimaryCtxRetain(&context, 0));
    DRIVER(cuCtxSetCurrent(context));
    DRIVER(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUmodule module = nullptr;
    DRIVER(cuModuleLoadData(&module, cudaipc::kit::kSpinPtx));
    DRIVER(cuModuleGetFunction(&spin, module, "cudaipc_spin"));
  }

  void delay(std::chrono::nanoseconds time) const {
    auto nanoseconds = static_cast<unsigned long long>(time.count());
    void* parameters[] = {&nanoseconds};
    DRIVER(cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr));
  }

  void fill_late(void* data, size_t size, uint8_t shade) const {
    delay(100ms);
    DRIVER(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(data), shade, size, stream));
  }

  // On the simulated driver, inject() the refusals that a capture causes instead.
  void begin_capture() const {
    if (!kIsSimulated) DRIVER(kBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  }

  void end_capture_once_spoilt() const {
    if (kIsSimulated) return;
    for (auto status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
         status != CU_STREAM_CAPTURE_STATUS_INVALIDATED; std::this_thread::sleep_for(1ms)) {
      DRIVER(kIsCapturing(stream, &status));
    }
    CUgraph graph = nullptr;
    EXPECT(kEndCapture(stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUfunction spin = nullptr;
};

// Reads a frame slowly on `lane`, has it released at once, and has the producer ask for its memory.
void expect_release_to_wait(const Lane& lane, const std::function<void(cudaipc::Frame&)>& release) {
  cudaipc::Subscriber subscriber = lossless();
  cudaipc::Publisher publisher(address, rgb(1));
  publish(publisher, 1);
  cudaipc::Frame frame = *subscriber.get();
  void* row = nullptr;  // Pinned, or the download would block.
  DRIVER(cuMemAllocHost(&row, kRowBytes));
  lane.delay(300ms);
  DRIVER(cuMemcpyDtoHAsync(row, reinterpret_cast<CUdeviceptr>(frame.info().planes[0].data),
                           kRowBytes, lane.stream));
  release(frame);
  while (cuStreamQuery(lane.stream) == CUDA_ERROR_NOT_READY) {
    publish(publisher, 2);
    const auto held = subscriber.get();
    publish(publisher, 2);
    subscriber.get();
  }
  EXPECT(std::memcmp(row, std::vector<uint8_t>(kRowBytes, 1).data(), kRowBytes) == 0);
  DRIVER(cuMemFreeHost(row));
}

void a_release_waits_for_a_stream_of_another_context() {
  const Lane lane(Lane::Kind::Own);
  expect_release_to_wait(lane, [&](cudaipc::Frame& frame) { frame.release(lane.stream); });
}

void all_streams_do_not_replace_a_stream_of_another_context() {
  const Lane lane(Lane::Kind::Own);
  expect_release_to_wait(lane, [&](cudaipc::Frame& frame) {
    frame.used_on(lane.stream);
    frame.release(CUDAIPC_ALL_STREAMS);
  });
}

void a_release_waits_for_all_streams_although_a_graph_is_being_captured() {
  inject("cuCtxSynchronize:1:900:5");
  const Lane capturing(Lane::Kind::Primary);
  expect_release_to_wait(Lane(Lane::Kind::Primary), [&](cudaipc::Frame& frame) {
    capturing.begin_capture();
    frame.release(CUDAIPC_ALL_STREAMS);
    capturing.end_capture_once_spoilt();
  });
}

void a_capture_that_never_ends_holds_up_no_other_context() {
  inject("cuCtxSynchronize:1:900");
  Lane(Lane::Kind::Primary).begin_capture();
  const Lane lane(Lane::Kind::Own);
  cudaipc::Publisher(address, rgb(0)).acquire().release(CUDAIPC_ALL_STREAMS);
  cudaipc_publisher_options options = rgb(0);
  options.cuda_context = lane.context;
  (void)cudaipc::Publisher(address, options).acquire();
  cudaipc::wait_unused(lane.context, cudaipc::kNoTimeout);
}

void a_host_publisher_waits_for_the_callers_context() {
  const Lane lane(Lane::Kind::Own);
  cudaipc::Subscriber subscriber = lossless();
  cudaipc_publisher_options options = rgb(1);
  options.ipc_mode = CUDAIPC_IPC_MODE_HOST;
  options.cuda_context = lane.context;
  cudaipc::Publisher publisher(address, options);
  publish(publisher, 1);
  subscriber.get();

  CUdeviceptr pixels = 0;
  DRIVER(cuMemAlloc(&pixels, kRowBytes * kSide));
  void* data = reinterpret_cast<void*>(pixels);
  lane.fill_late(data, kRowBytes * kSide, 7);
  publisher.publish_copy({{data, 0, kRowBytes, 3, 1}}, CUDAIPC_ALL_STREAMS);
  cudaipc::Frame frame = *subscriber.get();
  EXPECT(has_shade(frame, 7));
}

cudaipc::Frame publish_late(cudaipc::Publisher& publisher, const Lane& lane) {
  cudaipc::Frame frame = publisher.acquire();
  const cudaipc_plane& plane = frame.info().planes[0];
  lane.fill_late(plane.data, plane.stride * plane.rows, 7);
  publisher.publish(frame, lane.stream);
  return frame;
}

void a_published_frame_cannot_be_copied_half_written() {
  const Lane lane(Lane::Kind::Primary);
  cudaipc::Publisher publisher(address, rgb(0));
  cudaipc::Frame frame = publish_late(publisher, lane);
  EXPECT(fails(CUDAIPC_ERROR_INVALID_ARGUMENT, "published", [&] { (void)frame.download(); }));
  publisher.finish();
}

void a_write_that_fails_during_a_close_is_not_the_end_of_the_stream() {
  inject("cuEventQuery");
  const Lane lane(Lane::Kind::Primary);
  cudaipc::Subscriber subscriber = lossless();
  {
    cudaipc::Publisher publisher(address, rgb(1));
    publish_late(publisher, lane);
  }
  EXPECT(fails(CUDAIPC_ERROR_PRODUCER_LOST, "cuEventQuery", [&] { subscriber.get(); }));
}

void a_last_frame_that_is_never_written_is_not_the_end_of_the_stream() {
  const Lane lane(Lane::Kind::Primary);
  cudaipc::Subscriber subscriber = lossless();
  {
    cudaipc::Publisher publisher(address, rgb(1));
    publish(publisher, 1);
    lane.delay(600s);
    publish_late(publisher, lane);
    EXPECT(fails(CUDAIPC_TIMED_OUT, "GPU", [&] { publisher.finish(0ms); }));
  }
  EXPECT(subscriber.get().has_value());
  EXPECT(fails(CUDAIPC_ERROR_PRODUCER_LOST, "last frames", [&] { subscriber.get(); }));
}

void a_frame_whose_copy_fails_comes_with_the_next_call() {
  inject("cuMemAlloc:1:2:1");
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  options.delivery = CUDAIPC_DELIVERY_LOSSLESS;
  options.max_held = 0;
  cudaipc::Publisher publisher(address, rgb(1));
  cudaipc::Subscriber subscriber(address, options);
  publish(publisher, 1);
  publish(publisher, 2);
  EXPECT(fails(CUDAIPC_ERROR_OUT_OF_MEMORY, "cuMemAlloc", [&] { subscriber.get(); }));
  for (const uint8_t shade : {1, 2}) {
    cudaipc::Frame frame = *subscriber.get();
    EXPECT(has_shade(frame, shade));
  }
}

bool maps_simulated_memory() {
  std::ifstream maps("/proc/self/maps");
  const std::string text{std::istreambuf_iterator<char>(maps), {}};
  return text.find("cudaipc-sim-") != std::string::npos;
}

void a_context_is_unused_once_its_last_memory_is_freed() {
  const Lane lane(Lane::Kind::Own);
  std::optional<cudaipc::Frame> frame;
  {
    cudaipc_publisher_options publishing = rgb(0, 4);
    cudaipc_subscriber_options subscribing = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
    cudaipc_store_options storing = CUDAIPC_STORE_OPTIONS_INIT;
    publishing.cuda_context = subscribing.cuda_context = storing.cuda_context = lane.context;
    cudaipc::Publisher publisher(address, publishing);
    publish(publisher, 1);
    frame = cudaipc::Subscriber(address, subscribing).get();
    EXPECT(frame->info().context == lane.context && has_shade(*frame, 1));
    cudaipc::BatchReader reader({address.c_str()}, storing);
    reader.submit({0});
    (void)reader.get();
    reader.submit({9});
  }
  EXPECT(fails(CUDAIPC_TIMED_OUT, "in use", [&] { cudaipc::wait_unused(lane.context, 10ms); }));
  lane.delay(100ms);
  frame->release(lane.stream);
  // The memory may go only once the stream has finished, so the stream is asked last.
  EXPECT(!kIsSimulated || maps_simulated_memory() || cuStreamQuery(lane.stream) == CUDA_SUCCESS);
  cudaipc::wait_unused(lane.context, cudaipc::kNoTimeout);
  EXPECT(!maps_simulated_memory());
  DRIVER(cuCtxDestroy(lane.context));
}

void a_closed_batch_reader_never_uses_a_context_that_was_reported_unused() {
  const Lane lane(Lane::Kind::Own);
  cudaipc::Publisher publisher(address, rgb(0, 4));
  cudaipc_store_options storing = CUDAIPC_STORE_OPTIONS_INIT;
  storing.cuda_context = lane.context;
  {
    cudaipc::BatchReader reader({address.c_str()}, storing);
    reader.submit({0});
    // It has no frame yet, but may take one at any moment, even just after its close.
    EXPECT(fails(CUDAIPC_TIMED_OUT, "in use", [&] { cudaipc::wait_unused(lane.context, 10ms); }));
  }
  cudaipc::wait_unused(lane.context, cudaipc::kNoTimeout);
  DRIVER(cuCtxDestroy(lane.context));
}

}  // namespace

int main(int count, char** arguments) {
  return run(count, arguments,
             {
                 CLAIM(a_release_waits_for_a_stream_of_another_context),
                 CLAIM(a_release_waits_for_all_streams_although_a_graph_is_being_captured),
                 CLAIM(all_streams_do_not_replace_a_stream_of_another_context),
                 CLAIM(a_capture_that_never_ends_holds_up_no_other_context),
                 CLAIM(a_last_frame_that_is_never_written_is_not_the_end_of_the_stream),
                 CLAIM(a_host_publisher_waits_for_the_callers_context),
                 CLAIM(a_published_frame_cannot_be_copied_half_written),
                 CLAIM(a_write_that_fails_during_a_close_is_not_the_end_of_the_stream),
                 CLAIM(a_frame_whose_copy_fails_comes_with_the_next_call),
                 CLAIM(a_context_is_unused_once_its_last_memory_is_freed),
                 CLAIM(a_closed_batch_reader_never_uses_a_context_that_was_reported_unused),
             });
}
