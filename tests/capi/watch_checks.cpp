// Claims about live histories, discovery and health in cudaipc.h.
#include <poll.h>

#include <filesystem>
#include <thread>

#include "claims.hpp"

namespace {

using namespace claims;

void publish_shades(cudaipc::Publisher& publisher, int first, int stop) {
  for (int shade = first; shade < stop; ++shade) {
    cudaipc_publish_options options = CUDAIPC_PUBLISH_OPTIONS_INIT;
    options.clock_time = uint64_t{1000} * shade;
    publish(publisher, shade, options);
  }
}

void a_pin_keeps_the_frames_from_a_time_on() {
  cudaipc::Publisher publisher(address, rgb(0, 5));
  publish_shades(publisher, 0, 10);
  cudaipc::Store store(address);
  cudaipc_span span{};
  EXPECT(cudaipc_store_get_span(store.handle(), -1, &span) == CUDAIPC_OK);
  EXPECT(span.first == 5 && span.stop == 10);
  EXPECT(cudaipc_store_index_at(store.handle(), 7500, -1, &span.first) == CUDAIPC_OK);
  span.stop = CUDAIPC_NONE;
  cudaipc_pin* pin = nullptr;
  EXPECT(cudaipc_store_pin(store.handle(), &span, -1, &pin) == CUDAIPC_OK);
  EXPECT(span.first == 7 && span.stop == 10);
  publish_shades(publisher, 10, 40);
  for (uint64_t index = span.first; index < span.stop; ++index) {
    cudaipc::Frame frame = store.get(index);
    EXPECT(has_shade(frame, index));
  }
  cudaipc_pin_close(pin);
  EXPECT(fails(CUDAIPC_ERROR_NO_SUCH_FRAME, "evicted", [&] { (void)store.get(7); }));
}

void a_caller_that_never_waits_gets_its_pin_which_may_outlive_the_store() {
  cudaipc::Publisher publisher(address, rgb(0, 5));
  publish_shades(publisher, 0, 3);
  cudaipc_pin* pin = nullptr;
  {
    const cudaipc::Store store(address);
    cudaipc_span span{0, CUDAIPC_NONE};
    while (cudaipc_store_pin(store.handle(), &span, 0, &pin) == CUDAIPC_TIMED_OUT) {
      std::this_thread::sleep_for(5ms);
    }
    EXPECT(pin != nullptr && span.stop == 3);
    cudaipc_pin* none = nullptr;
    EXPECT(cudaipc_store_pin(store.handle(), nullptr, 0, &none) == CUDAIPC_ERROR_INVALID_ARGUMENT);
  }
  cudaipc_pin_close(pin);
  cudaipc_pin_close(nullptr);
}

void a_batch_is_pinned_from_its_first_wait() {
  cudaipc::Publisher publisher(address, rgb(0, 12));
  publish_shades(publisher, 0, 12);
  cudaipc::Store store(address);
  // The first frame is yet to come, so none of the others can be copied before it is evicted.
  const std::vector<uint64_t> indices{12, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  cudaipc_batch_request* request = nullptr;
  EXPECT(cudaipc_store_request_batch(store.handle(), indices.data(), indices.size(), &request) ==
         CUDAIPC_OK);
  cudaipc_batch* made = nullptr;
  cudaipc_span span{};
  // Answers come in order, so after each question the producer has seen what the batch sent.
  for (int round = 0; round < 2; ++round) {
    EXPECT(cudaipc_batch_request_get(request, 0, &made) == CUDAIPC_TIMED_OUT);
    EXPECT(cudaipc_store_get_span(store.handle(), -1, &span) == CUDAIPC_OK);
  }
  publish_shades(publisher, 12, 60);
  EXPECT(cudaipc_batch_request_get(request, -1, &made) == CUDAIPC_OK);
  cudaipc::Batch batch(made);
  const auto* pixels = static_cast<const uint8_t*>(batch.data(CUDAIPC_NO_STREAM));
  for (size_t row = 0; row < indices.size(); ++row) {
    EXPECT(pixels[row * kSide * kSide * 3] == indices[row]);
  }
  cudaipc_batch_request_close(request);
}

void discovery_gives_each_stream_and_then_the_end() {
  cudaipc::Publisher publisher(address, rgb(0));
  EXPECT(publisher.stats().frame_age == CUDAIPC_NONE);
  publish(publisher, 1);
  const std::string path = std::filesystem::path(address).parent_path();
  const char* const folder = path.c_str();
  cudaipc_discovery* discovery = nullptr;
  EXPECT(cudaipc_discovery_open(&folder, 1, 0, &discovery) == CUDAIPC_ERROR_INVALID_ARGUMENT);
  EXPECT(cudaipc_discovery_open(&folder, 1, 30000, &discovery) == CUDAIPC_OK);
  const cudaipc_found_stream* found = nullptr;
  EXPECT(cudaipc_discovery_next(discovery, -1, &found) == CUDAIPC_OK);
  EXPECT(found->address == address && found->state == CUDAIPC_STREAM_LIVE);
  EXPECT(found->problem == nullptr && found->published == 1 && found->ipc_mode == ipc_mode);
  EXPECT(found->frame_age <= publisher.stats().frame_age);
  EXPECT(cudaipc_discovery_next(discovery, -1, &found) == CUDAIPC_END_OF_STREAM);
  cudaipc_discovery_close(discovery);
}

void a_quiet_producer_wakes_a_poller_with_a_warning() {
  cudaipc::Publisher publisher(address, rgb(0));
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  options.stall_timeout_ms = 200;
  // On a busy machine it may be taken for frozen first.
  options.reconnect = CUDAIPC_RECONNECT_ON_ERROR;
  cudaipc::Subscriber subscriber(address, options);
  for (bool is_quiet = false; !is_quiet;) {
    pollfd readable{subscriber.fd(), POLLIN, 0};
    poll(&readable, 1, -1);
    EXPECT(fails(CUDAIPC_TIMED_OUT, "", [&] { subscriber.get(0ms); }));
    while (const char* warning = cudaipc_subscriber_take_warning(subscriber.handle())) {
      is_quiet = is_quiet || std::strstr(warning, "quiet") != nullptr;
    }
  }
  EXPECT(subscriber.stats().frame_age == CUDAIPC_NONE);
  publish(publisher, 1);
  EXPECT(subscriber.get() && subscriber.stats().frame_age != CUDAIPC_NONE);
}

}  // namespace

int main(int count, char** arguments) {
  return run(count, arguments,
             {
                 CLAIM(a_pin_keeps_the_frames_from_a_time_on),
                 CLAIM(a_caller_that_never_waits_gets_its_pin_which_may_outlive_the_store),
                 CLAIM(a_batch_is_pinned_from_its_first_wait),
                 CLAIM(discovery_gives_each_stream_and_then_the_end),
                 CLAIM(a_quiet_producer_wakes_a_poller_with_a_warning),
             });
}
