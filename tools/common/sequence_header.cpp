#include "common/sequence_header.hpp"

#define GST_USE_UNSTABLE_API
#include <gst/codecparsers/gsth264parser.h>
#include <gst/codecparsers/gsth265parser.h>

#include <memory>
#include <span>
#include <vector>

namespace cudaipc::tools {
namespace {

using Bytes = std::vector<guint8>;

template <auto kFree>
struct Free {
  void operator()(auto* object) const { kFree(object); }
};

template <typename Element>
std::span<Element> elements_of(const GArray* array) {
  return {reinterpret_cast<Element*>(array->data), array->len};
}

template <typename Usability>
GstVideoColorimetry colorimetry_in(const Usability& stated) {
  GstVideoColorimetry found{};
  if (!stated.video_signal_type_present_flag) return found;
  found.range =
      stated.video_full_range_flag ? GST_VIDEO_COLOR_RANGE_0_255 : GST_VIDEO_COLOR_RANGE_16_235;
  if (stated.colour_description_present_flag) {
    found.matrix = gst_video_color_matrix_from_iso(stated.matrix_coefficients);
  }
  return found;
}

// The units of a byte stream. `last` is the result for one that no start code follows.
template <typename Unit, typename Parser, typename Identify, typename Result>
std::vector<Unit> split(Parser* parser, Identify identify, Result last, const Bytes& bytes) {
  std::vector<Unit> units;
  for (guint offset = 0;;) {
    Unit unit{};
    const Result result = identify(parser, bytes.data(), offset, bytes.size(), &unit);
    if (result != Result{} && result != last) return units;
    units.push_back(unit);
    if (result == last) return units;
    offset = unit.offset + unit.size;
  }
}

std::optional<GstVideoColorimetry> read_h264(const Bytes& bytes, bool is_record) {
  const std::unique_ptr<GstH264NalParser, Free<gst_h264_nal_parser_free>> parser(
      gst_h264_nal_parser_new());
  std::vector<GstH264NalUnit> units;
  GstH264DecoderConfigRecord* record = nullptr;
  if (!is_record) {
    units = split<GstH264NalUnit>(parser.get(), gst_h264_parser_identify_nalu,
                                  GST_H264_PARSER_NO_NAL_END, bytes);
  } else if (gst_h264_parser_parse_decoder_config_record(parser.get(), bytes.data(), bytes.size(),
                                                         &record) == GST_H264_PARSER_OK) {
    const std::unique_ptr<GstH264DecoderConfigRecord, Free<gst_h264_decoder_config_record_free>>
        owner(record);
    const auto listed = elements_of<GstH264NalUnit>(record->sps);
    units.assign(listed.begin(), listed.end());
  }
  for (GstH264NalUnit& unit : units) {
    GstH264SPS header{};
    if (unit.type == GST_H264_NAL_SPS && gst_h264_parse_sps(&unit, &header) == GST_H264_PARSER_OK) {
      return colorimetry_in(header.vui_parameters);
    }
  }
  return {};
}

std::optional<GstVideoColorimetry> read_h265(const Bytes& bytes, bool is_record) {
  const std::unique_ptr<GstH265Parser, Free<gst_h265_parser_free>> parser(gst_h265_parser_new());
  std::vector<GstH265NalUnit> units;
  GstH265DecoderConfigRecord* record = nullptr;
  if (!is_record) {
    units = split<GstH265NalUnit>(parser.get(), gst_h265_parser_identify_nalu,
                                  GST_H265_PARSER_NO_NAL_END, bytes);
  } else if (gst_h265_parser_parse_decoder_config_record(parser.get(), bytes.data(), bytes.size(),
                                                         &record) == GST_H265_PARSER_OK) {
    const std::unique_ptr<GstH265DecoderConfigRecord, Free<gst_h265_decoder_config_record_free>>
        owner(record);
    for (auto& kind : elements_of<GstH265DecoderConfigRecordNalUnitArray>(record->nalu_array)) {
      const auto listed = elements_of<GstH265NalUnit>(kind.nalu);
      units.insert(units.end(), listed.begin(), listed.end());
    }
  }
  for (GstH265NalUnit& unit : units) {
    if (unit.type == GST_H265_NAL_VPS) gst_h265_parser_parse_nal(parser.get(), &unit);
    GstH265SPS header{};
    if (unit.type == GST_H265_NAL_SPS &&
        gst_h265_parse_sps(parser.get(), &unit, &header, TRUE) == GST_H265_PARSER_OK) {
      return colorimetry_in(header.vui_params);
    }
  }
  return {};
}

}  // namespace

std::optional<GstVideoColorimetry> coded_colorimetry(const GstCaps* caps, GstBuffer* first_buffer) {
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const bool is_h264 = gst_structure_has_name(fields, "video/x-h264");
  if (!is_h264 && !gst_structure_has_name(fields, "video/x-h265")) return {};
  const bool has_record = gst_structure_has_field_typed(fields, "codec_data", GST_TYPE_BUFFER);
  GstBuffer* buffer = has_record
                          ? gst_value_get_buffer(gst_structure_get_value(fields, "codec_data"))
                          : first_buffer;
  Bytes bytes(buffer != nullptr ? gst_buffer_get_size(buffer) : 0);
  if (bytes.empty()) return {};
  gst_buffer_extract(buffer, 0, bytes.data(), bytes.size());
  return is_h264 ? read_h264(bytes, has_record) : read_h265(bytes, has_record);
}

}  // namespace cudaipc::tools
