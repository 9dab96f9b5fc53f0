#include <cudaipc.h>
#include <stdio.h>
#include <stdlib.h>

cudaipc_stream stream = CUDAIPC_NO_STREAM;
int launches;

void launch_kernel(const void* data, size_t stride, cudaipc_stream on) {
  launches += data != NULL && stride > 0 && on == stream;
}

void check(cudaipc_status status) {
  if (status == CUDAIPC_OK) return;
  fprintf(stderr, "%s\n", cudaipc_last_error());
  exit(1);
}

int main(void) {
  /* SNIPPET */
  return launches > 0 ? 0 : 1;
}
