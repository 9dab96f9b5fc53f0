#include "stamp.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace cudaipc::kit {
namespace {

constexpr size_t kWord = 4;

// A stamped byte is the sum of a part that depends on the column and one that depends on the row.
uint8_t column_part(Pattern pattern, uint32_t number, size_t column) {
  const uint32_t digit = number >> (8 * (column % kWord));
  if (pattern == Pattern::kCheap) return digit;
  return 2 * number + digit + 7 * column + column / 256;
}

uint8_t row_part(Pattern pattern, size_t plane, size_t row) {
  return pattern == Pattern::kCheap ? 0 : 59 * plane + 13 * row + row / 256;
}

// The 256 different rows that a frame can have, each made when it is first needed. Frames are then
// written and compared with memcpy and memcmp, which stay fast under the sanitizers.
class Rows {
 public:
  Rows(const Planes& planes, Pattern pattern, uint32_t number) : pattern_(pattern), rows_(256) {
    size_t longest = 0;
    for (const Plane& plane : planes) longest = std::max(longest, plane.row_bytes);
    rows_[0].resize(longest);
    for (size_t column = 0; column < longest; ++column) {
      rows_[0][column] = column_part(pattern, number, column);
    }
  }

  const uint8_t* get(size_t plane, size_t row) {
    const uint8_t addend = row_part(pattern_, plane, row);
    std::vector<uint8_t>& bytes = rows_[addend];
    if (bytes.empty()) {
      bytes = rows_[0];
      for (uint8_t& byte : bytes) byte += addend;
    }
    return bytes.data();
  }

 private:
  Pattern pattern_;
  std::vector<std::vector<uint8_t>> rows_;
};

}  // namespace

Planes planes_at(const GstVideoInfo& info, uint8_t* base) {
  Planes planes(GST_VIDEO_INFO_N_PLANES(&info));
  for (guint component = 0; component < GST_VIDEO_INFO_N_COMPONENTS(&info); ++component) {
    const guint index = GST_VIDEO_INFO_COMP_PLANE(&info, component);
    const size_t width = GST_VIDEO_INFO_COMP_WIDTH(&info, component);
    Plane& plane = planes[index];
    plane.data = base == nullptr ? nullptr : base + info.offset[index];
    plane.stride = info.stride[index];
    plane.row_bytes =
        std::max(plane.row_bytes, width * GST_VIDEO_INFO_COMP_PSTRIDE(&info, component));
    plane.rows = GST_VIDEO_INFO_COMP_HEIGHT(&info, component);
  }
  return planes;
}

Planes packed_like(Planes planes, uint8_t* base) {
  for (Plane& plane : planes) {
    plane.data = base;
    plane.stride = plane.row_bytes;
    base += plane.row_bytes * plane.rows;
  }
  return planes;
}

size_t packed_size(const Planes& planes) {
  size_t size = 0;
  for (const Plane& plane : planes) size += plane.row_bytes * plane.rows;
  return size;
}

Planes corners_of(const Planes& planes) {
  const Plane& first = planes.front();
  const Plane& last = planes.back();
  if (last.row_bytes < kWord) throw std::runtime_error("cheap frames need rows of 4 bytes or more");
  uint8_t* end = last.data + (last.rows - 1) * last.stride + (last.row_bytes / kWord - 1) * kWord;
  return {{first.data, static_cast<size_t>(end - first.data), kWord, 2}};
}

void write_stamp(const Planes& planes, Pattern pattern, uint32_t number) {
  Rows rows(planes, pattern, number);
  for (size_t index = 0; index < planes.size(); ++index) {
    const Plane& plane = planes[index];
    for (size_t row = 0; row < plane.rows; ++row) {
      std::memcpy(plane.data + row * plane.stride, rows.get(index, row), plane.row_bytes);
    }
  }
}

uint32_t read_number(const Planes& planes, Pattern pattern) {
  const Plane& first = planes.front();
  constexpr uint32_t kInverseOfThree = 171;  // modulo 256
  uint32_t number = first.data[0];
  if (pattern == Pattern::kFull) number = number * kInverseOfThree % 256;
  for (size_t column = 1; column < std::min(kWord, first.row_bytes); ++column) {
    // With this column's digit still zero, column_part gives all that was added to the digit.
    const uint8_t digit = first.data[column] - column_part(pattern, number, column);
    number |= uint32_t{digit} << (8 * column);
  }
  return number;
}

std::string find_mismatch(const Planes& planes, Pattern pattern, uint32_t number) {
  Rows rows(planes, pattern, number);
  for (size_t index = 0; index < planes.size(); ++index) {
    const Plane& plane = planes[index];
    for (size_t row = 0; row < plane.rows; ++row) {
      const uint8_t* wanted = rows.get(index, row);
      const uint8_t* found = plane.data + row * plane.stride;
      if (std::memcmp(wanted, found, plane.row_bytes) == 0) continue;
      size_t column = 0;
      while (column + 1 < plane.row_bytes && wanted[column] == found[column]) ++column;
      g_autofree char* text = g_strdup_printf(
          "frame %u, plane %zu, row %zu, byte %zu of %zu is %u instead of %u", number, index, row,
          column, plane.row_bytes, found[column], wanted[column]);
      return text;
    }
  }
  return {};
}

std::string digest_of(const Planes& planes) {
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
  for (const Plane& plane : planes) {
    for (size_t row = 0; row < plane.rows; ++row) {
      g_checksum_update(checksum, plane.data + row * plane.stride,
                        static_cast<gssize>(plane.row_bytes));
    }
  }
  return g_checksum_get_string(checksum);
}

MappedFrame::MappedFrame(GstBuffer* buffer, const GstVideoInfo& info, int flags) {
  const auto all_flags = static_cast<GstMapFlags>(flags | GST_VIDEO_FRAME_MAP_FLAG_NO_REF);
  if (!gst_video_frame_map(&frame_, &info, buffer, all_flags)) {
    throw std::runtime_error("the frame cannot be mapped");
  }
  planes_ = planes_at(frame_.info, nullptr);
  for (size_t index = 0; index < planes_.size(); ++index) {
    planes_[index].data = static_cast<uint8_t*>(frame_.data[index]);
  }
}

MappedFrame::~MappedFrame() {
  gst_video_frame_unmap(&frame_);
}

}  // namespace cudaipc::kit
