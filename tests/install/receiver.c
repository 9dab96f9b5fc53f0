/* Writes the pixels of a packed stream to standard output. For scripts/check-install. */
#include <cudaipc.h>
#include <stdio.h>

static cudaipc_status write_pixels(cudaipc_frame* frame) {
  cudaipc_frame* download = NULL;
  const cudaipc_status status = cudaipc_frame_download(frame, &download);
  if (status != CUDAIPC_OK) return status;
  const cudaipc_plane* plane = &cudaipc_frame_get_info(download)->planes[0];
  fwrite(plane->data, plane->stride, plane->rows, stdout);
  cudaipc_frame_release(download, CUDAIPC_NO_STREAM);
  return CUDAIPC_OK;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  cudaipc_subscriber_options options = CUDAIPC_SUBSCRIBER_OPTIONS_INIT;
  options.delivery = CUDAIPC_DELIVERY_LOSSLESS;
  cudaipc_subscriber* subscriber = NULL;
  cudaipc_status status = cudaipc_subscriber_open(argv[1], &options, &subscriber);
  while (status == CUDAIPC_OK) {
    cudaipc_frame* frame = NULL;
    status = cudaipc_subscriber_get(subscriber, -1, &frame);
    if (status == CUDAIPC_OK) status = write_pixels(frame);
    cudaipc_frame_release(frame, CUDAIPC_NO_STREAM);
  }
  if (status != CUDAIPC_END_OF_STREAM) fprintf(stderr, "%s\n", cudaipc_last_error());
  cudaipc_subscriber_close(subscriber);
  return status == CUDAIPC_END_OF_STREAM ? 0 : 1;
}
