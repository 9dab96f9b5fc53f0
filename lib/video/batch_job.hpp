#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/export.hpp"
#include "base/time.hpp"
#include "batch/transform.hpp"
#include "video/decoding.hpp"
#include "video/video_options.hpp"

namespace cudaipc {

// What is wanted of one file of a batch, besides its frames. It is a plain value.
struct ClipOptions {
  bool has_times = false;       // Its frames are named by nanoseconds, and not by indices.
  std::optional<Corners> crop;  // In the upright frame.
  bool flip = false;
};

// One batch that is being decoded. Each picture goes from its decoder through the transform and
// straight into its row. Whoever waits for it owns it, and any thread may call it.
class CUDAIPC_EXPORT BatchJob final : public PictureSink,
                                      public std::enable_shared_from_this<BatchJob> {
 public:
  struct Request {
    std::vector<uint64_t> frames;    // As many for each file.
    std::vector<ClipOptions> clips;  // One for each file.
    bool has_file_axis = false;      // Without it, there is one file.
    bool survives_bad_files = false;
  };

  BatchJob(std::shared_ptr<Transform> transform, std::shared_ptr<DecoderPool> pool,
           Request request);

  // The transform for batches of files that are read with `options`: `given`, or else a conversion.
  static std::shared_ptr<Transform> transform_for(const VideoOptions& options,
                                                  std::shared_ptr<Transform> given);
  // Throws Errc::InvalidArgument for a batch of too many frames.
  static void check_rows(uint64_t files, uint64_t frames);

  // Call one of these once for each file. `orientation` turns its pictures upright.
  void start(size_t file, const TrackRef& track, const View& orientation) noexcept;
  void fail(size_t file, const Error& error) noexcept;

  // False at `deadline`.
  bool wait(Deadline deadline);
  // After wait(). Gives the batch once, or throws the first error.
  std::unique_ptr<Batch> take();
  // After take(). Why each file that the batch has survived is all zeros.
  [[nodiscard]] const std::vector<std::optional<Error>>& file_errors() const {
    return file_errors_;
  }

  void write(size_t row, const FormatRef& format, const Picture& picture, CUstream stream) override;
  void finish(size_t row, const Error* error) noexcept override;

 private:
  struct File {
    TrackRef track;
    View orientation;
  };

  [[nodiscard]] size_t frames() const { return indices_.size() / files_.size(); }
  [[nodiscard]] Placement place(size_t file, const VideoFormat& format) const;
  [[nodiscard]] View stored_view(size_t file, const VideoFormat& format) const;
  std::vector<WantedFrame> wanted_frames(size_t file);
  std::byte* array_for(const Placement& placement, size_t row, CUstream stream);
  void allocate(const Placement& placement, CUstream stream);
  void count_done(size_t file, size_t count, const Error* error) noexcept;
  void fail_batch(const Error& error) noexcept;
  void clear_file(size_t file);
  [[nodiscard]] CUstream own_stream() const;

  const std::shared_ptr<Transform> transform_;
  const std::shared_ptr<DecoderPool> pool_;
  std::vector<uint64_t> indices_;  // A file's times become indices when it starts.
  const std::vector<ClipOptions> clips_;
  const bool has_file_axis_;
  const bool survives_bad_files_;
  std::vector<File> files_;  // Each is set before its frames are asked for.
  std::vector<std::optional<Placement>> placements_;  // Each is set by its row's decoder.

  std::mutex allocation_mutex_;  // The first picture tells the size, and the others wait for it.
  std::unique_ptr<Batch> batch_;
  std::byte* array_ = nullptr;
  uint32_t width_ = 0;
  uint32_t height_ = 0;
  size_t sizing_file_ = 0;  // The one whose picture had that size.

  std::mutex mutex_;
  std::condition_variable done_;
  size_t pending_;  // Rows and files.
  std::optional<Error> error_;
  std::vector<std::optional<Error>> file_errors_;
};

}  // namespace cudaipc
