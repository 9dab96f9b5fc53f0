#include <cudaipc.hpp>

cudaipc_stream stream = CUDAIPC_NO_STREAM;
int launches = 0;

void launch_kernel(const void* data, size_t stride, cudaipc_stream on) {
  if (data != nullptr && stride > 0 && on == stream) ++launches;
}

int main() {
  // SNIPPET
  return launches > 0 ? 0 : 1;
}
