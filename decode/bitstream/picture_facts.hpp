#pragma once

#include <cstdint>
#include <string_view>

namespace cudaipc::decode {

// What a packet's headers say of the picture in it.
struct PictureFacts {
  uint32_t pictures = 0;          // Those that are shown. In H.264 each field counts.
  bool is_intra = false;          // It refers to no other picture.
  bool is_key = false;            // Decoding can certainly start here.
  bool resets_order = false;      // An IDR picture, where picture order counts start again.
  bool is_bidirectional = false;  // An MPEG B picture, which is shown before the last I or P.
  bool is_disposable = false;     // No other picture refers to it.
  bool is_malformed = false;      // Decoders refuse the packet.
  bool is_irregular = false;      // Only a decoder can tell which frames it leads to.
  bool ends_sequence = false;     // In HEVC, the next keyframe loses its leading pictures.
  bool drops_earlier = false;     // In HEVC, pictures that still wait to be shown never are.
  uint32_t size_code = 0;         // An MPEG-2 sequence header's width and height, or 0.
};

// These take any bytes.
PictureFacts inspect_mpeg2(std::string_view packet);
PictureFacts inspect_mpeg4(std::string_view packet);
PictureFacts inspect_vp8(std::string_view packet);
PictureFacts inspect_vp9(std::string_view packet);
PictureFacts inspect_ffv1(std::string_view packet);

// The offset just past the first start code from `from` on, or npos.
size_t after_start_code(std::string_view bytes, size_t from);

}  // namespace cudaipc::decode
