#pragma once

#include <cuda.h>
#include <gst/cuda/gstcuda.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>

// Writing a stamp into every pixel of a frame, and reading it back, on the GPU or the host.
namespace cudaipc::bench {

void* driver_symbol(const char* name);
void check(CUresult result, const char* call);

// cuda.h renames many calls by macro, and G_STRINGIFY sees the new name.
#define CUDA_CALL(name, ...)                                                   \
  do {                                                                         \
    static const auto function =                                               \
        reinterpret_cast<decltype(&(name))>(driver_symbol(G_STRINGIFY(name))); \
    check(function(__VA_ARGS__), #name);                                       \
  } while (false)

// The process's one context, which all of its pipelines share. It lives until the process exits.
// Any thread may call it.
class Gpu {
 public:
  // False if there is no GPU.
  static bool open();
  static Gpu* get();

  // Makes the context current, if there is one. It lives within one call.
  class Scope {
   public:
    Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  [[nodiscard]] GstCudaContext* context() const { return context_; }
  [[nodiscard]] CUstream stream() const { return stream_; }
  [[nodiscard]] static std::string name();
  [[nodiscard]] static uint64_t used_bytes();  // By all processes.

  // Queues a kernel that occupies `stream` for that long.
  static void spin(CUstream stream, uint64_t nanoseconds);

 private:
  GstCudaContext* context_ = nullptr;
  CUstream stream_ = nullptr;
};

// A mapped frame. Every offset and row is a multiple of four bytes. It is a plain value, and owns
// no memory.
struct Pixels {
  struct Plane {
    size_t offset = 0;
    size_t stride = 0;
    size_t row_bytes = 0;
    size_t rows = 0;
  };

  uint8_t* data = nullptr;
  size_t size = 0;  // From the first pixel to the last.
  std::array<Plane, GST_VIDEO_MAX_PLANES> planes{};
  bool on_gpu = false;
  CUstream stream = nullptr;

  // On the GPU this only queues the work.
  void fill(uint32_t stamp) const;
  void wait() const;
};

// Maps a buffer as Pixels. It lives within one call.
class Mapping {
 public:
  Mapping(GstBuffer* buffer, const GstVideoInfo& info, GstMapFlags access);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { gst_video_frame_unmap(&frame_); }

  [[nodiscard]] const Pixels& pixels() const { return pixels_; }
  // Without one, nobody downstream can wait for a write, so the writer must.
  [[nodiscard]] bool has_own_stream() const { return has_own_stream_; }

 private:
  GstVideoFrame frame_{};
  Pixels pixels_;
  bool has_own_stream_ = false;
};

// Reads a frame's stamp. Both methods give the stamp, or 0 if the words that they look at differ. A
// Meter owns it, and calls it under its lock.
class StampReader {
 public:
  uint32_t read_ends(const Pixels& pixels);
  uint32_t read_whole(const Pixels& pixels);

 private:
  struct FreePinned {
    void operator()(uint32_t* words) const;
  };

  uint32_t* pinned(size_t bytes);

  std::unique_ptr<uint32_t, FreePinned> pinned_;
  size_t pinned_bytes_ = 0;
};

}  // namespace cudaipc::bench
