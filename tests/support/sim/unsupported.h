#pragma once

enum { kCudaErrorNotSupported = 801 };

#define UNSUPPORTED(name)          \
  int name(void) {                 \
    return kCudaErrorNotSupported; \
  }
