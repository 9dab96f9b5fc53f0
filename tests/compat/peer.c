/* The C twin of peer.py, which describes the commands. It uses only what version 1.0.0 has. */
#include <cudaipc.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kFrames = 30, kWidth = 37, kHeight = 21, kRowBytes = 3 * kWidth, kMostMetas = 256 };

static void check(cudaipc_status status) {
  if (status == CUDAIPC_OK) return;
  fprintf(stderr, "status %d: %s\n", status, cudaipc_last_error());
  exit(1);
}

/* tests/support/kit/README.md has the formula. */
static uint8_t stamp(uint64_t number, size_t row, size_t column) {
  return (uint8_t)(2 * number + (number >> 8 * (column % 4)) + 7 * column + 13 * row);
}

/* Each argument is a structure, whose name ends at its first comma. */
static size_t read_metas(char** arguments, cudaipc_meta* metas) {
  static char names[kMostMetas][64];
  size_t count = 0;
  for (; arguments[count] != NULL && count < kMostMetas; ++count) {
    sscanf(arguments[count], "%63[^,]", names[count]);
    metas[count] = (cudaipc_meta){names[count], arguments[count], NULL, 0};
  }
  return count;
}

static void produce(const char* address, char** arguments) {
  cudaipc_publisher_options options = CUDAIPC_PUBLISHER_OPTIONS_INIT;
  options.ipc_mode = strcmp(arguments[0], "host") == 0   ? CUDAIPC_IPC_MODE_HOST
                     : strcmp(arguments[0], "mmap") == 0 ? CUDAIPC_IPC_MODE_MMAP
                                                         : CUDAIPC_IPC_MODE_LEGACY;
  options.wait_for_clients = (uint32_t)atoi(arguments[1]);
  options.history = atoi(arguments[2]);
  options.memory_budget = 256 << 20;
  options.format = "RGB";
  options.width = kWidth;
  options.height = kHeight;
  options.max_stall_ms = -1;
  cudaipc_publisher* publisher = NULL;
  check(cudaipc_publisher_open(address, &options, &publisher));

  cudaipc_meta metas[kMostMetas];
  cudaipc_publish_options details = CUDAIPC_PUBLISH_OPTIONS_INIT;
  details.metas = metas;
  details.meta_count = read_metas(arguments + 3, metas);
  for (uint64_t number = 0; number < kFrames; ++number) {
    uint8_t bytes[kHeight][kRowBytes];
    for (size_t row = 0; row < kHeight; ++row) {
      for (size_t i = 0; i < kRowBytes; ++i) bytes[row][i] = stamp(number, row, i);
    }
    const cudaipc_pixels pixels = {bytes, CUDAIPC_HOST, kRowBytes, 3, 1};
    details.pts = number * 40000000;
    check(cudaipc_publisher_publish_copy(publisher, &pixels, 1, &details, CUDAIPC_NO_STREAM, -1));
  }
  check(cudaipc_publisher_finish(publisher, -1));
  puts("done");
  fflush(stdout);
  while (getchar() != EOF) continue;
  cudaipc_publisher_close(publisher, NULL);
}

static int has_right_pixels(cudaipc_frame* frame) {
  cudaipc_frame* download = NULL;
  check(cudaipc_frame_download(frame, &download));
  const cudaipc_frame_info* info = cudaipc_frame_get_info(download);
  int right = strcmp(info->format, "RGB") == 0 && info->width == kWidth && info->height == kHeight;
  for (size_t row = 0; right && row < kHeight; ++row) {
    const uint8_t* bytes = (const uint8_t*)info->planes[0].data + row * info->planes[0].stride;
    for (size_t i = 0; i < kRowBytes; ++i) right &= bytes[i] == stamp(info->index, row, i);
  }
  cudaipc_frame_release(download, CUDAIPC_NO_STREAM);
  return right;
}

/* The metas are pairs of a name and the hexadecimal text, which `peer.py parse` reads. */
static void describe_and_release(cudaipc_frame* frame) {
  const cudaipc_frame_info* info = cudaipc_frame_get_info(frame);
  printf("(%" PRIu64 ", %" PRIu64 ", %s, [", info->index, info->pts,
         has_right_pixels(frame) ? "True" : "False");
  for (size_t i = 0; i < info->meta_count; ++i) {
    const cudaipc_meta* meta = &info->metas[i];
    const uint8_t* bytes = meta->text != NULL ? (const void*)meta->text : meta->data;
    const size_t size = meta->text != NULL ? strlen(meta->text) : meta->size;
    printf("('%s', '", meta->name);
    for (size_t at = 0; at < size; ++at) printf("%02x", bytes[at]);
    printf("', %s), ", meta->text != NULL ? "True" : "False");
  }
  puts("])");
  cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
}

static void subscribe(const char* address, const char* delivery) {
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  if (strcmp(delivery, "lossless") == 0) options.delivery = CUDAIPC_DELIVERY_LOSSLESS;
  options.connection_timeout_ms = -1;
  cudaipc_subscriber* subscriber = NULL;
  check(cudaipc_subscriber_open(address, &options, &subscriber));
  cudaipc_frame* frame = NULL;
  cudaipc_status status = CUDAIPC_OK;
  while ((status = cudaipc_subscriber_get(subscriber, -1, &frame)) == CUDAIPC_OK) {
    describe_and_release(frame);
  }
  if (status != CUDAIPC_END_OF_STREAM) check(status);
  cudaipc_subscriber_close(subscriber);
}

static void fetch(const char* address, char** indices) {
  cudaipc_store_options options = CUDAIPC_STORE_OPTIONS_INIT;
  options.connection_timeout_ms = -1;
  cudaipc_store* store = NULL;
  check(cudaipc_store_open(address, &options, &store));
  uint64_t length = 0;
  check(cudaipc_store_get_length(store, -1, &length));
  printf("%" PRIu64 "\n", length);
  for (; *indices != NULL; ++indices) {
    cudaipc_frame* frame = NULL;
    const cudaipc_status status = cudaipc_store_get(store, (uint64_t)atoi(*indices), -1, &frame);
    if (status == CUDAIPC_ERROR_NO_SUCH_FRAME) {
      puts("None");
    } else {
      check(status);
      describe_and_release(frame);
    }
  }
  cudaipc_store_close(store);
}

int main(int count, char** arguments) {
  if (count >= 6 && strcmp(arguments[1], "produce") == 0) {
    produce(arguments[2], arguments + 3);
  } else if (count == 4 && strcmp(arguments[1], "subscribe") == 0) {
    subscribe(arguments[2], arguments[3]);
  } else if (count >= 3 && strcmp(arguments[1], "fetch") == 0) {
    fetch(arguments[2], arguments + 3);
  } else {
    return 2;
  }
  return 0;
}
