#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "nvdec/nvcuvid.hpp"

namespace cudaipc::decode {

// What one GPU's NVDEC says that it takes. A pool owns it, and any thread may call it.
class NvdecSupport {
 public:
  explicit NvdecSupport(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

  // Why the CPU must decode such pictures of the track, or empty if NVDEC takes them.
  std::string why_not(const Track& track, const PictureFormat& picture);
  // For H.264, which every NVDEC takes. At least 1.
  unsigned engines();

 private:
  CUVIDDECODECAPS capabilities(const NvdecKind& kind);

  const std::shared_ptr<Gpu> gpu_;
  std::mutex mutex_;
  std::map<NvdecKind, CUVIDDECODECAPS> known_;
};

}  // namespace cudaipc::decode
