#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "common/colour.hpp"
#include "common/pipeline.hpp"

namespace cudaipc::tools {

// A pipeline that decodes the first video stream of a file into a cudaipcsink.
class Decoding {
 public:
  struct Options {
    std::string path;
    std::string pixel_format;  // Empty = the decoder's own, if the sink takes it.
    bool to_gpu = true;        // False if the sink will share host memory.
  };

  explicit Decoding(Options options);
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;
  ~Decoding() { pipeline_.stop(); }

  Pipeline& pipeline() { return pipeline_; }
  [[nodiscard]] GstElement* sink() const { return sink_; }

  // Pipeline::play() and poll_end(), with errors that name the file.
  void play();
  bool poll_end(GstClockTime timeout);

  [[nodiscard]] uint64_t frames() const { return frames_; }
  // From 0 to 1, or negative if the duration is unknown.
  [[nodiscard]] double progress() const;
  // Such as "nvh264dec"; known from the first frame on.
  [[nodiscard]] std::string decoder() const;

 private:
  static void on_pad_added(GstElement* parser, GstPad* pad, gpointer self);
  void decode(GstPad* pad, GstCaps* caps);
  GstElement* add_converter(const char* factory);
  std::vector<GstElement*> add_conversion(bool from_gpu);
  [[noreturn]] void explain(const PipelineError& error) const;

  Options options_;
  ColourMender colours_;
  Pipeline pipeline_;
  GstElement* sink_ = nullptr;
  std::atomic<bool> has_video_{false};
  std::atomic<bool> has_audio_{false};
  std::atomic<uint64_t> frames_{0};
  std::atomic<GstClockTime> position_{0};
  mutable std::mutex mutex_;
  std::string decoder_ = "no decoder";
};

}  // namespace cudaipc::tools
