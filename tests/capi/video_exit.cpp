// Exits while a thread reads the video at argv[1], and joins that thread in an exit handler.
#include <cudaipc.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

std::thread* reader = nullptr;
std::atomic<bool> has_read{false};

void read_until_refused(const char* path) {
  cudaipc_video* video = nullptr;
  cudaipc_status status = cudaipc_video_open(path, nullptr, &video);
  for (uint64_t index = 0; status == CUDAIPC_OK; index = (index + 7) % 24) {
    cudaipc_frame* frame = nullptr;
    status = cudaipc_video_get(video, index, -1, &frame);
    if (status == CUDAIPC_OK) cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
    has_read = true;
  }
  std::puts(cudaipc_last_error());
  cudaipc_video_close(video);
  has_read = true;
}

}  // namespace

int main(int count, char** arguments) {
  // It is registered before the library's own handler, and so runs after it.
  if (count != 2 || std::atexit([] { reader->join(); }) != 0) return 1;
  reader = new std::thread(read_until_refused, arguments[1]);
  while (!has_read) std::this_thread::yield();
}
