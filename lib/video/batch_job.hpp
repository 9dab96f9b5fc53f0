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

// One batch that is being decoded. Each picture goes from its decoder through the transform and
// straight into its row. Whoever waits for it owns it, and any thread may call it.
class CUDAIPC_EXPORT BatchJob final : public PictureSink,
                                      public std::enable_shared_from_this<BatchJob> {
 public:
  // `indices` has as many for each of `files`. Without `has_file_axis`, there is one file.
  BatchJob(std::shared_ptr<Transform> transform, std::shared_ptr<DecoderPool> pool,
           std::vector<uint64_t> indices, size_t files, bool has_file_axis);

  // The transform for batches of files that are read with `options`: `given`, or else a conversion.
  static std::shared_ptr<Transform> transform_for(const VideoOptions& options,
                                                  std::shared_ptr<Transform> given);
  // Throws Errc::InvalidArgument for a batch of too many frames.
  static void check_rows(uint64_t files, uint64_t frames);

  // Call one of these once for each file. `orientation` turns its pictures upright.
  void start(size_t file, const TrackRef& track, const View& orientation) noexcept;
  void fail(const Error& error) noexcept;

  // False at `deadline`.
  bool wait(Deadline deadline);
  // After wait(). Gives the batch once, or throws the first error.
  std::unique_ptr<Batch> take();

  void write(size_t row, const FormatRef& format, const Picture& picture, CUstream stream) override;
  void finish(size_t row, const Error* error) noexcept override;

 private:
  struct File {
    TrackRef track;
    View orientation;
  };

  [[nodiscard]] size_t frames() const { return indices_.size() / files_.size(); }
  [[nodiscard]] Placement place(const File& file, const VideoFormat& format) const;
  std::byte* array_for(const Placement& placement, size_t row, CUstream stream);
  void allocate(const Placement& placement, CUstream stream);

  const std::shared_ptr<Transform> transform_;
  const std::shared_ptr<DecoderPool> pool_;
  const std::vector<uint64_t> indices_;
  const bool has_file_axis_;
  std::vector<File> files_;  // Each is set before its frames are asked for.
  std::vector<std::optional<Placement>> placements_;  // Each is set by its row's decoder.

  std::mutex allocation_mutex_;  // The first picture tells the size, and the others wait for it.
  std::unique_ptr<Batch> batch_;
  std::byte* array_ = nullptr;
  uint32_t width_ = 0;
  uint32_t height_ = 0;

  std::mutex mutex_;
  std::condition_variable done_;
  size_t pending_;  // Rows and files.
  std::optional<Error> error_;
};

}  // namespace cudaipc
