// Claims about cudaipc.h and cudaipc.hpp that hold with any kind of memory.
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <thread>

#include "claims.hpp"

namespace {

using namespace claims;

std::atomic<bool> denies_next_connect{false};

void option_structs_can_grow() {
  struct {
    cudaipc_subscriber_options known = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
    uint64_t later = 0;
  } newer;
  newer.known.struct_size = sizeof newer;
  cudaipc_subscriber* subscriber = nullptr;
  const auto open = [&] {
    cudaipc_subscriber_close(subscriber);
    return cudaipc_subscriber_open(address.c_str(), &newer.known, &subscriber);
  };
  EXPECT(open() == CUDAIPC_OK);
  newer.later = 1;
  EXPECT(open() == CUDAIPC_ERROR_INVALID_ARGUMENT && subscriber == nullptr);
  newer.known.max_rate = -1;  // An older header's struct ends before this field.
  newer.known.struct_size = offsetof(cudaipc_subscriber_options, max_rate);
  EXPECT(open() == CUDAIPC_OK);

  cudaipc_subscriber_stats stats{};
  stats.struct_size = offsetof(cudaipc_subscriber_stats, dropped);
  stats.received = stats.dropped = 77;
  EXPECT(cudaipc_subscriber_get_stats(subscriber, &stats) == CUDAIPC_OK);
  EXPECT(stats.received == 0 && stats.dropped == 77);

  newer.known.struct_size = 0;
  EXPECT(open() == CUDAIPC_ERROR_INVALID_ARGUMENT);
  EXPECT(std::strstr(cudaipc_last_error(), "_INIT") != nullptr);
}

void bad_arguments_are_errors_with_messages() {
  constexpr cudaipc_status kInvalid = CUDAIPC_ERROR_INVALID_ARGUMENT;
  cudaipc_frame* none = nullptr;
  EXPECT(cudaipc_subscriber_get(nullptr, 0, &none) == kInvalid);
  EXPECT(cudaipc_subscriber_open(address.c_str(), nullptr, nullptr) == kInvalid);
  cudaipc_frame_release(nullptr, nullptr);

  cudaipc_publisher_options options = rgb(0);
  options.colorimetry = "bt709, width=1";
  EXPECT(fails(kInvalid, "colorimetry", [&] { cudaipc::Publisher(address, options).finish(); }));

  cudaipc::Publisher publisher(address, rgb(0));
  EXPECT(fails(CUDAIPC_ERROR_ADDRESS_IN_USE, address.c_str(),
               [] { cudaipc::Publisher(address, rgb(0)).finish(); }));
  cudaipc::Frame frame = publisher.acquire();
  cudaipc::Frame copy = frame.copy();
  EXPECT(fails(kInvalid, "not acquired", [&] { publisher.publish(copy, CUDAIPC_NO_STREAM); }));
  publisher.publish(frame, CUDAIPC_NO_STREAM);
  EXPECT(fails(kInvalid, "already", [&] { publisher.publish(frame, CUDAIPC_NO_STREAM); }));
  EXPECT(fails(kInvalid, "planes", [&] { publisher.publish_copy({}, CUDAIPC_NO_STREAM); }));
  EXPECT(publisher.stats().published == 1);
}

void the_fd_tells_of_frames_and_of_the_end() {
  cudaipc::Subscriber subscriber = lossless();
  const auto next = [&]() -> std::optional<cudaipc::Frame> {
    for (pollfd watched{subscriber.fd(), POLLIN, 0};;) {
      EXPECT(poll(&watched, 1, 30'000) == 1);
      std::optional<cudaipc::Frame> frame;
      if (!fails(CUDAIPC_TIMED_OUT, "", [&] { frame = subscriber.get(0ms); })) return frame;
    }
  };
  std::thread producer([] {
    cudaipc::Publisher publisher(address, rgb(1));
    for (int shade = 0; shade < 200; ++shade) publish(publisher, shade);
    publisher.finish();
  });
  for (int shade = 0; shade < 200; ++shade) {
    auto frame = next();
    EXPECT(frame && has_shade(*frame, shade));
  }
  EXPECT(!next());
  producer.join();
}

void times_and_metas_arrive_and_survive_a_copy() {
  cudaipc::Subscriber subscriber = lossless();
  cudaipc::Publisher publisher(address, rgb(1));
  const cudaipc_meta meta{"Note", "Note, count=(int)3;", nullptr, 0};
  cudaipc_publish_options options = CUDAIPC_PUBLISH_OPTIONS_INIT;
  options.pts = 123;
  options.metas = &meta;
  options.meta_count = 1;
  publish(publisher, 1, options);
  const cudaipc::Frame copy = subscriber.get()->copy();
  const cudaipc_frame_info& info = copy.info();
  EXPECT(info.pts == 123 && info.dts == CUDAIPC_NONE && info.writable && info.copied);
  EXPECT(info.meta_count == 1 && std::strcmp(info.metas[0].text, meta.text) == 0);
}

void an_exception_in_a_producer_is_not_the_end_of_the_stream() {
  cudaipc::Subscriber subscriber = lossless();
  std::optional<cudaipc::Frame> frame;
  EXPECT(fails(CUDAIPC_ERROR_INVALID_ARGUMENT, "", [&] {
    cudaipc::Publisher publisher(address, rgb(1));
    publish(publisher, 9);
    frame = subscriber.get();
    publisher.publish_copy({}, CUDAIPC_NO_STREAM);
  }));
  EXPECT(fails(CUDAIPC_ERROR_PRODUCER_LOST, "exception", [&] { subscriber.get(); }));
  EXPECT(frame && frame->info().index == 0);
}

void threads_share_a_subscriber_and_a_publisher() {
  cudaipc::Subscriber subscriber = lossless();
  cudaipc::Publisher publisher(address, rgb(1));
  std::atomic<int> sum{0};
  const auto read = [&] {
    while (auto frame = subscriber.get()) sum += has_shade(*frame, frame->info().pts) ? 1 : 1000;
  };
  const auto write = [&](uint8_t shade) {
    cudaipc_publish_options options = CUDAIPC_PUBLISH_OPTIONS_INIT;
    options.pts = shade;
    for (int i = 0; i < 100; ++i) publish(publisher, shade, options);
  };
  std::thread readers[] = {std::thread(read), std::thread(read)};
  std::thread writers[] = {std::thread(write, 1), std::thread(write, 2)};
  for (std::thread& writer : writers) writer.join();
  publisher.finish();
  for (std::thread& reader : readers) reader.join();
  EXPECT(sum == 200);
}

void a_history_is_read_by_index_and_in_batches() {
  cudaipc::Publisher publisher(address, rgb(0, -1));
  for (int shade = 0; shade < 10; ++shade) publish(publisher, shade);
  cudaipc::Store store(address);
  EXPECT(fails(CUDAIPC_TIMED_OUT, "not ended", [&] { (void)store.length(0ms); }));
  publisher.finish();
  EXPECT(store.length() == 10);
  cudaipc::Frame frame = store.get(7);
  EXPECT(has_shade(frame, 7));
  EXPECT(fails(CUDAIPC_ERROR_NO_SUCH_FRAME, "10", [&] { (void)store.get(10); }));

  cudaipc::BatchReader reader({address.c_str(), address.c_str()});
  for (int round = 0; round < 20; ++round) {
    reader.submit({1, 2, 3, 10});
    reader.submit({1, 2, 3, 4});
    EXPECT(fails(CUDAIPC_ERROR_NO_SUCH_FRAME, "Stream 1", [&] { (void)reader.get(); }));
    cudaipc::Batch batch = reader.get();
    EXPECT(batch.info().streams == 2 && batch.info().frames == 2 && batch.info().channels == 3);
    const auto* data = static_cast<const uint8_t*>(batch.data(CUDAIPC_NO_STREAM));
    EXPECT(batch.info().device != CUDAIPC_HOST || data[size_t{3} * kSide * kSide * 3] == 4);
  }
  reader.submit({1, 2, 3, 4});  // Closing with a batch on its way is fine too.
}

void a_store_that_expects_another_video_gives_no_frame() {
  cudaipc_publisher_options named = rgb(0, -1);
  named.content_id = "first";
  std::optional<cudaipc::Publisher> publisher(std::in_place, address, named);
  publish(*publisher, 1);
  cudaipc::Store store(address);
  EXPECT(store.get(0).info().index == 0);
  const std::string identity = store.identity();
  publisher.reset();
  named.content_id = "second";
  publish(publisher.emplace(address, named), 2);
  cudaipc_store_options options = CUDAIPC_STORE_OPTIONS_INIT;
  options.expected_identity = identity.c_str();
  EXPECT(fails(CUDAIPC_ERROR_STREAM_CHANGED, "second",
               [&] { (void)cudaipc::Store(address, options).get(0); }));
}

cudaipc_transform_options grey_letterbox() {
  cudaipc_transform_options options = CUDAIPC_TRANSFORM_OPTIONS_INIT;
  options.width = 8;
  options.height = 4;
  options.fit = CUDAIPC_FIT_LETTERBOX;
  options.format = "GRAY";
  options.dtype = CUDAIPC_DTYPE_UINT8;
  return options;
}

void a_transform_fills_its_own_memory_or_the_callers() {
  cudaipc::Publisher publisher(address, rgb(0, -1));
  publish(publisher, 9);
  cudaipc::Frame frame = cudaipc::Store(address).get(0);
  cudaipc::Transform transform(grey_letterbox());
  const cudaipc::Batch batch =
      transform.run({frame.handle()}, {{0, 1, {4, 0, 12, 8}, 0, 0}, {}}, nullptr);
  const uint32_t* shape = batch.info().shape;
  EXPECT(batch.info().dimensions == 4 && shape[0] == 2 && shape[1] == 1 && shape[3] == 8);
  EXPECT(batch.to_source(0, {3, 1, 99, 4}) == (std::array<float, 4>{6, 2, 12, 8}));
  cudaipc::Frame converted = frame.convert("BGR");
  EXPECT(has_shade(converted, 9));

  cudaipc::Frame on_host = frame.download();
  cudaipc_frame* const source = on_host.handle();
  std::array<uint8_t, 32> array{};
  cudaipc_batch* made = nullptr;
  const auto run_into = [&](size_t bytes) {
    return cudaipc_transform_run_into(transform.handle(), &source, 1, nullptr, 0, array.data(),
                                      bytes, nullptr, &made);
  };
  EXPECT(run_into(31) == CUDAIPC_ERROR_INVALID_ARGUMENT && array[0] == 0);
  EXPECT(run_into(32) == CUDAIPC_OK && cudaipc::Batch(made).data(nullptr) == array.data());
  for (size_t i = 0; i < array.size(); ++i) EXPECT(array[i] == (i % 8 >= 2 && i % 8 < 6 ? 9 : 114));
}

void a_live_batch_has_a_row_for_each_camera_and_hands_over_its_frames() {
  cudaipc::Publisher publisher(address, rgb(1));
  const std::string offline = address + "-offline";
  cudaipc::LiveBatcher cameras({offline.c_str()}, cudaipc::Transform(grey_letterbox()));
  cameras.add(address);
  for (uint8_t shade = 0; shade < 20; ++shade) {
    publish(publisher, shade);
    cudaipc::Batch batch = cameras.get().value();
    EXPECT(batch.info().streams == 2 && !batch.take_frame(0));
    if (shade % 2 == 0) continue;  // The frame then goes with its batch.
    cudaipc::Frame frame = batch.take_frame(1).value();
    EXPECT(has_shade(frame, shade) && frame.info().copied == 0 && !batch.take_frame(1));
  }
  cameras.remove(address);
  EXPECT(fails(CUDAIPC_TIMED_OUT, "No batch", [&] { (void)cameras.get(0ms); }));
}

void a_finished_stream_takes_no_more_frames() {
  cudaipc::Publisher publisher(address, rgb(0, -1));
  publish(publisher, 1);
  cudaipc::Frame frame = publisher.acquire();
  publisher.finish();
  EXPECT(fails(CUDAIPC_ERROR_CLOSED, "finished", [&] { publish(publisher, 2); }));
  EXPECT(fails(CUDAIPC_ERROR_CLOSED, "finished", [&] { publisher.publish(frame, nullptr); }));
  EXPECT(cudaipc::Store(address).length() == 1);
}

void the_fd_is_given_while_another_thread_waits_for_a_frame() {
  cudaipc::Subscriber subscriber = lossless();
  cudaipc::Publisher publisher(address, rgb(1));
  std::thread reader([&] { EXPECT(subscriber.get().has_value()); });
  std::this_thread::sleep_for(100ms);
  EXPECT(subscriber.fd() >= 0);
  publish(publisher, 1);
  reader.join();
}

void a_socket_that_has_not_got_its_perms_yet_is_tried_again() {
  cudaipc::Publisher publisher(address, rgb(0));
  publish(publisher, 1);
  denies_next_connect = true;
  EXPECT(lossless().get().has_value() && !denies_next_connect);
}

void waits_in_an_exit_handler_are_errors_and_never_hang() {
  static cudaipc::Subscriber* subscriber = nullptr;
  static cudaipc::Publisher* publisher = nullptr;
  static cudaipc::Store* store = nullptr;
  // It is registered before the library's own handler, and so runs after it.
  EXPECT(0 == std::atexit([] {
           EXPECT(fails(CUDAIPC_TIMED_OUT, "No frame came", [] { subscriber->get(0ms); }));
           EXPECT(fails(CUDAIPC_ERROR_CLOSED, "exiting", [] { subscriber->get(); }));
           EXPECT(fails(CUDAIPC_ERROR_CLOSED, "exiting", [] { publish(*publisher, 1); }));
           EXPECT(fails(CUDAIPC_ERROR_CLOSED, "exiting", [] { (void)store->length(); }));
         }));
  cudaipc_subscriber_options patient = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  patient.connection_timeout_ms = -1;
  subscriber = new cudaipc::Subscriber(address + "-of-nobody", patient);
  publisher = new cudaipc::Publisher(address, rgb(9, 4));
  store = new cudaipc::Store(address);
  EXPECT(fails(CUDAIPC_TIMED_OUT, "No frame came", [] { subscriber->get(0ms); }));
}

}  // namespace

// Takes the place of the C library's, for libcudaipc too.
extern "C" int connect(int fd, const sockaddr* addr, socklen_t len) {
  if (!denies_next_connect.exchange(false))
    return static_cast<int>(syscall(SYS_connect, fd, addr, len));
  errno = EACCES;
  return -1;
}

int main(int count, char** arguments) {
  return run(count, arguments,
             {
                 CLAIM(option_structs_can_grow),
                 CLAIM(bad_arguments_are_errors_with_messages),
                 CLAIM(the_fd_tells_of_frames_and_of_the_end),
                 CLAIM(times_and_metas_arrive_and_survive_a_copy),
                 CLAIM(an_exception_in_a_producer_is_not_the_end_of_the_stream),
                 CLAIM(threads_share_a_subscriber_and_a_publisher),
                 CLAIM(a_history_is_read_by_index_and_in_batches),
                 CLAIM(a_store_that_expects_another_video_gives_no_frame),
                 CLAIM(a_transform_fills_its_own_memory_or_the_callers),
                 CLAIM(a_live_batch_has_a_row_for_each_camera_and_hands_over_its_frames),
                 CLAIM(a_finished_stream_takes_no_more_frames),
                 CLAIM(the_fd_is_given_while_another_thread_waits_for_a_frame),
                 CLAIM(a_socket_that_has_not_got_its_perms_yet_is_tried_again),
                 CLAIM(waits_in_an_exit_handler_are_errors_and_never_hang),
             });
}
