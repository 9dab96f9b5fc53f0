#pragma once

#include <functional>
#include <memory>

#include "memory/picture.hpp"
#include "nvdec/nvcuvid.hpp"

namespace cudaipc::decode {

// A hardware decoder with its surfaces. An NvdecDecoder owns it, and calls it on one thread at a
// time, with the GPU's context current. Its methods throw what check_cuda() throws.
class NvdecSession {
 public:
  enum class Status : uint8_t { Decoding, Whole, Damaged };

  NvdecSession(std::shared_ptr<Gpu> gpu, const NvdecKind& kind, const CUVIDEOFORMAT& format);
  NvdecSession(const NvdecSession&) = delete;
  NvdecSession& operator=(const NvdecSession&) = delete;
  ~NvdecSession();

  // About what one would hold, before a stream has told how many surfaces it needs.
  static uint64_t bytes_for(const NvdecKind& kind, unsigned width, unsigned height);

  [[nodiscard]] const NvdecKind& kind() const { return kind_; }
  [[nodiscard]] unsigned surfaces() const { return surfaces_; }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_room_for(unsigned width, unsigned height) const;

  // Makes it ready for a stream of its kind. False if that needs a new session.
  bool adapt_to(const CUVIDEOFORMAT& format);
  void decode(CUVIDPICPARAMS& picture);
  Status status(int surface);
  // Waits for the surface's picture, and lends it to `use`, which must finish its work on `stream`.
  // It starts at (left, top) of the coded picture.
  void map(int surface, int left, int top, CUstream stream,
           const std::function<void(const Picture&)>& use);

 private:
  const std::shared_ptr<Gpu> gpu_;
  const NvdecKind kind_;
  const unsigned most_width_;
  const unsigned most_height_;
  const unsigned surfaces_;
  const uint64_t bytes_;
  unsigned width_;
  unsigned height_;
  CUvideodecoder decoder_ = nullptr;
};

}  // namespace cudaipc::decode
