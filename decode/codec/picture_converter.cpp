#include "codec/picture_converter.hpp"

extern "C" {
#include <libavutil/opt.h>
#include <libswscale/swscale.h>
}

#include <algorithm>

#include "base/error.hpp"

namespace cudaipc::decode {
namespace {

int coefficients_of(Colorimetry::Matrix matrix) {
  switch (matrix) {
    case Colorimetry::Matrix::Fcc:
      return SWS_CS_FCC;
    case Colorimetry::Matrix::Bt709:
      return SWS_CS_ITU709;
    case Colorimetry::Matrix::Smpte240m:
      return SWS_CS_SMPTE240M;
    case Colorimetry::Matrix::Bt2020:
      return SWS_CS_BT2020;
    default:
      return SWS_CS_ITU601;
  }
}

// Raw video may be stored from the bottom up, and at any address.
bool is_readable_in_place(const AVFrame& frame, const PixelFormat& pixels) {
  for (unsigned plane = 0; plane < pixels.plane_count; ++plane) {
    const auto address = reinterpret_cast<uintptr_t>(frame.data[plane]);
    const int stride = frame.linesize[plane];
    if (stride <= 0 || (address | stride) % pixels.planes.at(plane).sample_bytes != 0) return false;
  }
  return true;
}

// The planes lie apart, so the layout has no size.
Picture picture_of(const AVFrame& frame, const PixelFormat& pixels) {
  uint8_t* const lowest = *std::min_element(frame.data, frame.data + pixels.plane_count);
  Picture picture{reinterpret_cast<std::byte*>(lowest), false, {}};
  for (unsigned plane = 0; plane < pixels.plane_count; ++plane) {
    picture.layout.offset.at(plane) = frame.data[plane] - lowest;
    picture.layout.stride.at(plane) = frame.linesize[plane];
  }
  return picture;
}

// The planar YUV format that has the target's sampling and depth, or as much of that depth as the
// source has.
AVPixelFormat planar_format_for(const PixelFormat& target, const PictureFormat& source) {
  const int depth =
      std::min<int>(target.components.depth, std::max(source.pixels().comp[0].depth, 9));
  const size_t column = depth <= 8 ? 0 : depth <= 10 ? 1 : depth <= 12 ? 2 : 3;
  constexpr std::array kHalved{AV_PIX_FMT_YUV420P, AV_PIX_FMT_YUV420P10LE, AV_PIX_FMT_YUV420P12LE,
                               AV_PIX_FMT_YUV420P16LE};
  constexpr std::array kFull{AV_PIX_FMT_YUV444P, AV_PIX_FMT_YUV444P10LE, AV_PIX_FMT_YUV444P12LE,
                             AV_PIX_FMT_YUV444P16LE};
  return (target.planes[1].y_shift != 0 ? kHalved : kFull).at(column);
}

template <typename Sample>
void copy_component(const AVFrame& from, int component, const VideoFormat& target,
                    const Picture& to) {
  const PixelFormat& pixels = target.pixels();
  const unsigned plane = pixels.components.plane.at(component);
  const size_t step = pixels.planes.at(plane).channels;
  const int shift = pixels.components.depth + pixels.components.shift -
                    av_pix_fmt_desc_get(static_cast<AVPixelFormat>(from.format))->comp[0].depth;
  const size_t columns = target.columns(plane);
  for (size_t row = 0; row < target.rows(plane); ++row) {
    const auto* in = reinterpret_cast<const Sample*>(
        from.data[component] + static_cast<ptrdiff_t>(row) * from.linesize[component]);
    auto* out = reinterpret_cast<Sample*>(to.plane(plane) + row * to.layout.stride.at(plane)) +
                pixels.components.offset.at(component);
    for (size_t column = 0; column < columns; ++column) out[column * step] = in[column] << shift;
  }
}

}  // namespace

void PictureConverter::FreeScaler::operator()(SwsContext* scaler) const {
  sws_freeContext(scaler);
}

Picture PictureConverter::convert(const AVFrame& frame, const Colorimetry& source_colorimetry,
                                  const VideoFormat& target) {
  const PictureFormat source = PictureFormat::of(frame);
  const PixelFormat& pixels = target.pixels();
  AVPixelFormat wanted = ffmpeg_format_of(pixels.name);
  // NVDEC's layouts are made by hand, because libswscale loses the last column of an odd width, and
  // fills the low bits of deep samples.
  const bool is_like_nvdec = pixels.plane_count == 2 || wanted == AV_PIX_FMT_YUV444P16LE;
  const bool is_rearranged =
      wanted == AV_PIX_FMT_NONE || (is_like_nvdec && wanted != source.pixel_format);
  if (is_rearranged) wanted = planar_format_for(pixels, source);

  const bool is_ready = wanted == source.pixel_format && is_readable_in_place(frame, pixels);
  const AVFrame& ready = is_ready ? frame
                                  : scale(frame, source_colorimetry, wanted,
                                          target.colorimetry().value_or(Colorimetry{}));
  return is_rearranged ? rearrange(ready, target) : picture_of(ready, pixels);
}

const AVFrame& PictureConverter::scale(const AVFrame& frame, const Colorimetry& source_colorimetry,
                                       AVPixelFormat pixel_format, const Colorimetry& colorimetry) {
  const PictureFormat source = PictureFormat::of(frame);
  // RGB has no matrix, so the one of the other side serves both.
  const bool has_matrix = source_colorimetry.matrix != Colorimetry::Matrix::Rgb;
  const int from = coefficients_of((has_matrix ? source_colorimetry : colorimetry).matrix);
  const std::tuple settings{source, pixel_format, from, source_colorimetry.is_full_range,
                            colorimetry.is_full_range};
  if (settings != scaler_settings_) {
    scaler_settings_.reset();
    scaler_.reset(allocated(sws_alloc_context()));
    const int64_t flags =
        int64_t{SWS_BICUBIC} | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT | SWS_FULL_CHR_H_INP;
    for (const auto& [option, value] : std::initializer_list<std::pair<const char*, int64_t>>{
             {"srcw", frame.width},
             {"srch", frame.height},
             {"dstw", frame.width},
             {"dsth", frame.height},
             {"src_format", source.pixel_format},
             {"dst_format", pixel_format},
             {"src_range", source_colorimetry.is_full_range},
             {"dst_range", colorimetry.is_full_range},
             {"sws_flags", flags}}) {
      av_opt_set_int(scaler_.get(), option, value, 0);
    }
    if (sws_init_context(scaler_.get(), nullptr, nullptr) < 0) {
      throw Error(Errc::FrameFailed, std::string("FFmpeg cannot convert its pixel format, ") +
                                         source.pixels().name + ". Encode it in another.");
    }
    sws_setColorspaceDetails(scaler_.get(), sws_getCoefficients(from),
                             source_colorimetry.is_full_range ? 1 : 0, sws_getCoefficients(from),
                             colorimetry.is_full_range ? 1 : 0, 0, 1 << 16, 1 << 16);
    av_frame_unref(scaled_.get());
    scaled_->format = pixel_format;
    scaled_->width = frame.width;
    scaled_->height = frame.height;
    if (av_frame_get_buffer(scaled_.get(), 0) < 0) throw std::bad_alloc();
    scaler_settings_ = settings;
  }
  if (sws_scale(scaler_.get(), frame.data, frame.linesize, 0, frame.height, scaled_->data,
                scaled_->linesize) != frame.height) {
    throw Error(Errc::FrameFailed, "FFmpeg could not convert its pixels.");
  }
  return *scaled_;
}

Picture PictureConverter::rearrange(const AVFrame& planar, const VideoFormat& target) {
  const Layout layout = target.host_layout();
  // What no component fills is an opaque alpha channel.
  if (rearranged_.size() != layout.size || target.pixels().planes[0].channels == 4) {
    rearranged_.assign(layout.size, std::byte{0xff});
  }
  const Picture picture{rearranged_.data(), false, layout};
  for (int component = 0; component < 3; ++component) {
    if (target.pixels().planes[0].sample_bytes == 1) {
      copy_component<uint8_t>(planar, component, target, picture);
    } else {
      copy_component<uint16_t>(planar, component, target, picture);
    }
  }
  return picture;
}

}  // namespace cudaipc::decode
