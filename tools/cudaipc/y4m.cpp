#include "cudaipc/y4m.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <stdexcept>

#include "base/limits.hpp"
#include "common/terminal.hpp"
#include "format/structure_text.hpp"

namespace cudaipc::command {
namespace {

using Fraction = MetaValue::Fraction;

constexpr std::string_view kMagic = "YUV4MPEG2";

struct Colourspace {
  std::string_view tag;
  std::string_view format;
  std::string_view chroma_site = {};
};

// clang-format off
constexpr std::array<Colourspace, 15> kColourspaces{{
    {"420jpeg", "I420", "jpeg"}, {"420", "I420", "jpeg"}, {"420mpeg2", "I420", "mpeg2"},
    {"420paldv", "I420", "dv"},  {"420p10", "I420_10LE"}, {"420p12", "I420_12LE"},
    {"422", "Y42B"},             {"422p10", "I422_10LE"}, {"422p12", "I422_12LE"},
    {"444", "Y444"},             {"444p10", "Y444_10LE"}, {"444p12", "Y444_12LE"},
    {"444p16", "Y444_16LE"},     {"mono", "GRAY8"},       {"mono16", "GRAY16_LE"},
}};
// clang-format on

// The fields of a header line. It is a plain value.
struct Header {
  int32_t width = 0;
  int32_t height = 0;
  Fraction rate{0, 1};
  Fraction aspect{0, 1};
  char interlacing = 'p';
  Colourspace colourspace = kColourspaces[0];
  bool is_full_range = false;
};

[[noreturn]] void refuse(std::string_view field, const std::string& why) {
  throw std::runtime_error("The Y4M header's field " + tools::in_quotes(field) + " " + why);
}

std::optional<int32_t> whole_number(std::string_view text) {
  int32_t number = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, problem] = std::from_chars(std::to_address(text.begin()), last, number);
  return problem == std::errc{} && end == last && number >= 0 ? std::optional(number)
                                                              : std::nullopt;
}

int32_t dimension(std::string_view field) {
  const int32_t size = whole_number(field.substr(1)).value_or(0);
  if (size == 0 || std::cmp_greater(size, limits::kDimension)) {
    refuse(field, "must be a size from 1 to " + std::to_string(limits::kDimension) + ".");
  }
  return size;
}

Fraction ratio(std::string_view field) {
  const size_t colon = field.find(':');
  const auto above = whole_number(field.substr(1, colon - 1));
  const auto below = colon == field.npos ? std::nullopt : whole_number(field.substr(colon + 1));
  if (!above || !below || (*above != 0 && *below == 0)) {
    refuse(field, "must be a ratio such as 30000:1001, or 0:0 if it is unknown.");
  }
  return *above == 0 ? Fraction{0, 1} : Fraction{*above, *below};
}

void read_field(std::string_view field, Header& header) {
  const std::string_view value = field.substr(1);
  if (field[0] == 'W') header.width = dimension(field);
  if (field[0] == 'H') header.height = dimension(field);
  if (field[0] == 'F') header.rate = ratio(field);
  if (field[0] == 'A') header.aspect = ratio(field);
  if (field == "XCOLORRANGE=FULL") header.is_full_range = true;
  if (field[0] == 'I') {
    if (value.size() != 1 || value.find_first_of("ptb?") != 0) {
      refuse(field, "must be Ip, It or Ib. Deinterlace mixed video first.");
    }
    header.interlacing = value[0];
  }
  if (field[0] == 'C') {
    const auto* const found = std::ranges::find(kColourspaces, value, &Colourspace::tag);
    if (found == kColourspaces.end()) {
      refuse(field, "names a format that cannot be shared. Give FFmpeg -pix_fmt yuv420p.");
    }
    header.colourspace = *found;
  }
}

std::string ratio_text(Fraction fraction, char between) {
  return std::to_string(fraction.numerator) + between + std::to_string(fraction.denominator);
}

std::string caps_fields(const Header& header, std::string colorimetry) {
  std::string fields = "framerate=(fraction)" + ratio_text(header.rate, '/');
  if (header.aspect.numerator != 0) {
    fields += ", pixel-aspect-ratio=(fraction)" + ratio_text(header.aspect, '/');
  }
  if (header.interlacing == 't' || header.interlacing == 'b') {
    fields += std::string(", interlace-mode=(string)interleaved, field-order=(string)") +
              (header.interlacing == 't' ? "top" : "bottom") + "-field-first";
  }
  if (!header.colourspace.chroma_site.empty()) {
    fields.append(", chroma-site=(string)").append(header.colourspace.chroma_site);
  }
  // Caps cannot state a range without a matrix.
  if (colorimetry.empty() && header.is_full_range && !header.colourspace.tag.starts_with("mono")) {
    colorimetry =
        std::cmp_greater(header.height, kTallestStandardDefinition) ? "1:3:0:0" : "1:4:0:0";
  }
  return colorimetry.empty() ? fields : fields + ", colorimetry=(string)" + colorimetry;
}

Fraction fraction_in(const VideoFormat& format, std::string_view key) {
  const auto found = parse_fraction_text(structure_field(format.caps(), key).value_or(""));
  return found && found->numerator > 0 && found->denominator > 0 ? *found : Fraction{0, 1};
}

std::string colourspace_tag(const Y4mSampling& sampling, const Colorimetry& colours) {
  const bool is_deep = sampling.depth > 8;
  const std::string depth = is_deep ? std::to_string(sampling.depth) : "";
  if (sampling.kind == Y4mSampling::Kind::Grey) return "mono" + depth;
  std::string chroma = sampling.y_shift != 0 ? "420" : sampling.x_shift != 0 ? "422" : "444";
  if (is_deep) return chroma + "p" + depth;
  if (sampling.y_shift == 0) return chroma;
  return colours.is_cosited_down ? "420paldv" : colours.is_cosited_across ? "420mpeg2" : "420jpeg";
}

}  // namespace

Fraction frame_rate_of(const VideoFormat& format) {
  return fraction_in(format, "framerate");
}

VideoFormat parse_y4m_header(std::string_view line, const std::string& colorimetry) {
  std::istringstream fields{std::string(line)};
  std::string field;
  if (!std::getline(fields, field, ' ') || field != kMagic) {
    throw std::runtime_error(
        "The input is not Y4M, which begins with YUV4MPEG2. Give FFmpeg -f yuv4mpegpipe.");
  }
  Header header;
  while (fields >> field) read_field(field, header);
  if (header.width == 0 || header.height == 0) {
    throw std::runtime_error("The Y4M header must have a width and a height, as in W640 H480.");
  }
  return VideoFormat::make(header.colourspace.format, header.width, header.height,
                           caps_fields(header, colorimetry));
}

std::string y4m_header(const VideoFormat& format, Fraction rate) {
  const auto ratio_or_unknown = [](Fraction fraction) {
    return fraction.numerator != 0 ? ratio_text(fraction, ':') : "0:0";
  };
  const bool is_interlaced = structure_field(format.caps(), "interlace-mode") == "interleaved";
  const bool is_bottom_first =
      structure_field(format.caps(), "field-order") == "bottom-field-first";
  const Y4mSampling sampling(format.pixels());
  const Colorimetry colours = format.colorimetry().value_or(Colorimetry{.is_full_range = false});
  const bool is_full_range = sampling.kind != Y4mSampling::Kind::Converted && colours.is_full_range;
  std::ostringstream line;
  line << kMagic << " W" << format.width() << " H" << format.height() << " F"
       << ratio_or_unknown(rate)
       << (!is_interlaced    ? " Ip"
           : is_bottom_first ? " Ib"
                             : " It")
       << " A" << ratio_or_unknown(fraction_in(format, "pixel-aspect-ratio")) << " C"
       << colourspace_tag(sampling, colours)
       << " XCOLORRANGE=" << (is_full_range ? "FULL" : "LIMITED") << '\n';
  return line.str();
}

}  // namespace cudaipc::command
