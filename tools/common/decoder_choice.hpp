#pragma once

#include <gst/gst.h>

#include <string>

namespace cudaipc::tools {

inline constexpr const char* kCudaCaps = "video/x-raw(memory:CUDAMemory)";

// Whether the element exists and lists such caps. A bin that claims any caps promises nothing.
bool can_give(const char* element, const std::string& caps);

// NVDEC if it takes this codec, profile and size, else the best of the rest, else "". decodebin
// would not do: it lets the decoder choose a kind of memory before the sink is linked.
// `with_alpha` prefers a decoder that also decodes the separate alpha channel of VP8 and VP9.
std::string choose_decoder(const GstCaps* caps, bool with_alpha);

// A sentence that says what to install for a media type such as "video/x-av1".
std::string decoder_remedy(const std::string& type);

}  // namespace cudaipc::tools
