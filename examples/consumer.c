/* Receives a stream with no GStreamer, and prints the mean of each frame's first plane.
 *
 *   cc consumer.c $(pkg-config --cflags --libs cudaipc) -o consumer
 *   gst-launch-1.0 videotestsrc is-live=true ! cudaipcsink2 address=/tmp/cam0 &
 *   ./consumer /tmp/cam0
 */
#include <cudaipc.h>
#include <inttypes.h>
#include <stdio.h>

static double mean_byte(const cudaipc_plane* plane) {
  const size_t row_bytes = (size_t)plane->columns * plane->channels * plane->sample_bytes;
  uint64_t sum = 0;
  for (size_t row = 0; row < plane->rows; ++row) {
    const uint8_t* bytes = (const uint8_t*)plane->data + row * plane->stride;
    for (size_t i = 0; i < row_bytes; ++i) sum += bytes[i];
  }
  return (double)sum / (double)(row_bytes * plane->rows);
}

/* A CUDA program would launch its kernel on planes[0].data instead of downloading the frame, and
 * name the kernel's stream when it releases the frame. */
static cudaipc_status describe(cudaipc_frame* frame) {
  cudaipc_frame* download = NULL;
  if (cudaipc_frame_get_info(frame)->device != CUDAIPC_HOST) {
    const cudaipc_status status = cudaipc_frame_download(frame, &download);
    if (status != CUDAIPC_OK) return status;
  }
  const cudaipc_frame_info* info = cudaipc_frame_get_info(download != NULL ? download : frame);
  printf("frame %" PRIu64 ": %ux%u %s, mean %.2f\n", info->index, info->width, info->height,
         info->format, mean_byte(&info->planes[0]));
  cudaipc_frame_release(download, CUDAIPC_NO_STREAM);
  return CUDAIPC_OK;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s ADDRESS\n", argv[0]);
    return 2;
  }
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  options.delivery = CUDAIPC_DELIVERY_LOSSLESS;
  cudaipc_subscriber* subscriber = NULL;
  cudaipc_status status = cudaipc_subscriber_open(argv[1], &options, &subscriber);

  while (status == CUDAIPC_OK) {
    cudaipc_frame* frame = NULL;
    status = cudaipc_subscriber_get(subscriber, -1, &frame);
    if (status == CUDAIPC_OK) status = describe(frame);
    cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
  }

  if (status != CUDAIPC_END_OF_STREAM) fprintf(stderr, "%s\n", cudaipc_last_error());
  cudaipc_subscriber_close(subscriber);
  return status == CUDAIPC_END_OF_STREAM ? 0 : 1;
}
