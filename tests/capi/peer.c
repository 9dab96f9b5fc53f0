/* A producer or a consumer of stamped frames, in C and with nothing but cudaipc.h.
 *
 *   c-peer produce ADDRESS IPC_MODE FORMAT WIDTH HEIGHT FRAMES
 *   c-peer consume ADDRESS     (prints "index format width height pts" for each right frame)
 *   c-peer relay IPC_MODE FROM TO [FROM TO...]     (passes on any frames, a stream at a time)
 */
#include <cudaipc.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(cudaipc_status status) {
  if (status == CUDAIPC_OK) return;
  fprintf(stderr, "status %d: %s\n", status, cudaipc_last_error());
  exit(1);
}

static uint32_t number_in(const char* text) {
  return (uint32_t)strtoul(text, NULL, 10);
}

/* tests/support/kit/README.md has the formula. */
static uint8_t stamp(uint32_t number, size_t plane, size_t row, size_t column) {
  return (uint8_t)(2 * number + (number >> 8 * (column % 4)) + 7 * column + column / 256 +
                   13 * row + row / 256 + 59 * plane);
}

static size_t row_bytes(const cudaipc_plane* plane) {
  return (size_t)plane->columns * plane->channels * plane->sample_bytes;
}

static void paint(const cudaipc_plane* plane, size_t index, uint32_t number) {
  for (size_t row = 0; row < plane->rows; ++row) {
    uint8_t* bytes = (uint8_t*)plane->data + row * plane->stride;
    for (size_t i = 0; i < row_bytes(plane); ++i) bytes[i] = stamp(number, index, row, i);
  }
}

static void publish_in_place(cudaipc_publisher* publisher, uint32_t number,
                             const cudaipc_publish_options* options) {
  cudaipc_frame* frame = NULL;
  check(cudaipc_publisher_acquire(publisher, -1, &frame));
  const cudaipc_frame_info* info = cudaipc_frame_get_info(frame);
  for (size_t i = 0; i < info->plane_count; ++i) paint(&info->planes[i], i, number);
  check(cudaipc_publisher_publish(publisher, frame, options, CUDAIPC_NO_STREAM, -1));
  cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
}

static void publish_a_copy(cudaipc_publisher* publisher, uint32_t number,
                           const cudaipc_publish_options* options) {
  const cudaipc_frame_info* info = cudaipc_publisher_get_info(publisher);
  const size_t count = info->plane_count;
  cudaipc_pixels pixels[CUDAIPC_MAX_PLANES];
  for (size_t i = 0; i < count; ++i) {
    cudaipc_plane plane = info->planes[i];
    plane.stride = row_bytes(&plane) + 5;
    plane.data = malloc(plane.stride * plane.rows);
    if (plane.data == NULL) abort();
    paint(&plane, i, number);
    pixels[i] = (cudaipc_pixels){plane.data, CUDAIPC_HOST, (int64_t)plane.stride,
                                 (int64_t)plane.channels * plane.sample_bytes, plane.sample_bytes};
  }
  check(cudaipc_publisher_publish_copy(publisher, pixels, count, options, CUDAIPC_NO_STREAM, -1));
  for (size_t i = 0; i < count; ++i) free((void*)pixels[i].data);
}

static cudaipc_ipc_mode mode_named(const char* name) {
  if (strcmp(name, "host") == 0) return CUDAIPC_IPC_MODE_HOST;
  return strcmp(name, "mmap") == 0 ? CUDAIPC_IPC_MODE_MMAP : CUDAIPC_IPC_MODE_LEGACY;
}

static int produce(char** arguments) {
  cudaipc_publisher_options options = CUDAIPC_PUBLISHER_OPTIONS_INIT;
  options.ipc_mode = mode_named(arguments[1]);
  options.format = arguments[2];
  options.width = number_in(arguments[3]);
  options.height = number_in(arguments[4]);
  options.wait_for_clients = 1;
  options.max_stall_ms = -1;
  cudaipc_publisher* publisher = NULL;
  check(cudaipc_publisher_open(arguments[0], &options, &publisher));
  for (uint32_t number = 0; number < number_in(arguments[5]); ++number) {
    cudaipc_publish_options timing = CUDAIPC_PUBLISH_OPTIONS_INIT;
    timing.pts = number * UINT64_C(40000000);
    if (options.ipc_mode == CUDAIPC_IPC_MODE_HOST && number % 2 == 0) {
      publish_in_place(publisher, number, &timing);
    } else {
      publish_a_copy(publisher, number, &timing);
    }
  }
  check(cudaipc_publisher_finish(publisher, -1));
  cudaipc_publisher_close(publisher, NULL);
  return 0;
}

static int is_right(const cudaipc_frame_info* info) {
  for (size_t index = 0; index < info->plane_count; ++index) {
    const cudaipc_plane* plane = &info->planes[index];
    for (size_t row = 0; row < plane->rows; ++row) {
      const uint8_t* bytes = (const uint8_t*)plane->data + row * plane->stride;
      for (size_t i = 0; i < row_bytes(plane); ++i) {
        if (bytes[i] != stamp((uint32_t)info->index, index, row, i)) return 0;
      }
    }
  }
  return 1;
}

static cudaipc_subscriber* subscribe(const char* address) {
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  options.delivery = CUDAIPC_DELIVERY_LOSSLESS;
  options.connection_timeout_ms = -1;
  cudaipc_subscriber* subscriber = NULL;
  check(cudaipc_subscriber_open(address, &options, &subscriber));
  return subscriber;
}

static int consume(const char* address) {
  cudaipc_subscriber* subscriber = subscribe(address);
  cudaipc_frame* frame = NULL;
  cudaipc_status status = CUDAIPC_OK;
  while ((status = cudaipc_subscriber_get(subscriber, -1, &frame)) == CUDAIPC_OK) {
    cudaipc_frame* download = NULL;
    if (cudaipc_frame_get_info(frame)->device != CUDAIPC_HOST) {
      check(cudaipc_frame_download(frame, &download));
    }
    const cudaipc_frame_info* info = cudaipc_frame_get_info(download != NULL ? download : frame);
    if (is_right(info)) {
      printf("%" PRIu64 " %s %u %u %" PRIu64 "\n", info->index, info->format, info->width,
             info->height, info->pts);
    }
    cudaipc_frame_release(download, CUDAIPC_NO_STREAM);
    cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
  }
  if (status != CUDAIPC_END_OF_STREAM) check(status);
  cudaipc_subscriber_close(subscriber);
  return 0;
}

static cudaipc_publisher* open_like(const cudaipc_frame_info* info, const char* mode,
                                    const char* address) {
  cudaipc_publisher_options options = CUDAIPC_PUBLISHER_OPTIONS_INIT;
  options.ipc_mode = mode_named(mode);
  options.format = info->format;
  options.width = info->width;
  options.height = info->height;
  options.dtype = info->dtype;
  options.shape = info->tensor.shape;
  options.dimensions = info->tensor.dimensions;
  options.wait_for_clients = 1;
  options.max_stall_ms = -1;
  cudaipc_publisher* publisher = NULL;
  check(cudaipc_publisher_open(address, &options, &publisher));
  return publisher;
}

static void pass_on(const cudaipc_frame_info* info, cudaipc_publisher* publisher) {
  cudaipc_publish_options options = CUDAIPC_PUBLISH_OPTIONS_INIT;
  options.source = (cudaipc_frame_id){info->stream, info->index};
  if (info->dtype != NULL) {
    check(cudaipc_publisher_publish_tensor(publisher, &info->tensor, &options, CUDAIPC_NO_STREAM,
                                           -1));
    return;
  }
  cudaipc_pixels pixels[CUDAIPC_MAX_PLANES];
  for (size_t i = 0; i < info->plane_count; ++i) {
    const cudaipc_plane* plane = &info->planes[i];
    pixels[i] =
        (cudaipc_pixels){plane->data, info->device, (int64_t)plane->stride,
                         (int64_t)plane->channels * plane->sample_bytes, plane->sample_bytes};
  }
  check(cudaipc_publisher_publish_copy(publisher, pixels, info->plane_count, &options,
                                       CUDAIPC_NO_STREAM, -1));
}

/* `kept` gets a copy of a frame. It keeps the CUDA context, which is slow to make again. */
static void relay(const char* mode, const char* from, const char* to, cudaipc_frame** kept) {
  cudaipc_subscriber* subscriber = subscribe(from);
  cudaipc_publisher* publisher = NULL;
  cudaipc_frame* frame = NULL;
  cudaipc_status status = CUDAIPC_OK;
  while ((status = cudaipc_subscriber_get(subscriber, -1, &frame)) == CUDAIPC_OK) {
    if (publisher == NULL) publisher = open_like(cudaipc_frame_get_info(frame), mode, to);
    if (*kept == NULL) check(cudaipc_frame_copy(frame, kept));
    pass_on(cudaipc_frame_get_info(frame), publisher);
    cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
  }
  if (status != CUDAIPC_END_OF_STREAM) check(status);
  cudaipc_subscriber_close(subscriber);
  check(cudaipc_publisher_finish(publisher, -1));
  cudaipc_publisher_close(publisher, NULL);
}

int main(int count, char** arguments) {
  if (count == 8 && strcmp(arguments[1], "produce") == 0) return produce(arguments + 2);
  if (count == 3 && strcmp(arguments[1], "consume") == 0) return consume(arguments[2]);
  if (count < 5 || strcmp(arguments[1], "relay") != 0) return 2;
  cudaipc_frame* kept = NULL;
  for (int i = 3; i + 1 < count; i += 2) relay(arguments[2], arguments[i], arguments[i + 1], &kept);
  cudaipc_frame_release(kept, CUDAIPC_NO_STREAM);
  return 0;
}
