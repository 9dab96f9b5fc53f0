#include "bitstream/truncation.hpp"

#include <algorithm>
#include <bit>

#include "bitstream/bit_reader.hpp"

namespace cudaipc::decode {
namespace {

// MP4 and QuickTime files are a row of boxes, each of which starts with its size and type.
bool mp4_is_truncated(const ReadBytes& read, uint64_t file_size) {
  for (uint64_t offset = 0; offset < file_size;) {
    std::string header = read(offset, 16);
    header.resize(16);
    uint64_t size = big_endian(header.substr(0, 4));
    if (size == 1) size = big_endian(header.substr(8));
    if (size < 8) return false;  // 0 means "to the end of the file".
    if (size > file_size - offset) {
      // Some cameras append data of their own, which is no box and no loss.
      const std::string type = header.substr(4, 4);
      return type == "mdat" || type == "moov" || type == "moof" || type == "ftyp";
    }
    offset += size;
  }
  return false;
}

// Matroska and WebM files are a header and a segment, each a 4-byte id and then a size whose first
// set bit tells its own length.
bool matroska_is_truncated(const ReadBytes& read, uint64_t file_size) {
  uint64_t offset = 0;
  for (int element = 0; element < 2; ++element) {
    if (offset + 4 >= file_size) return true;
    const std::string field = read(offset + 4, 8);
    const int length = std::countl_zero(byte_at(field, 0)) + 1;
    if (length > 8) return false;
    const uint64_t all_ones = (uint64_t{1} << (7 * length)) - 1;
    const uint64_t size = big_endian(field.substr(0, length)) & all_ones;
    if (size == all_ones) return false;  // A live recording does not know its size.
    offset += 4 + length + size;
  }
  return offset > file_size;
}

}  // namespace

bool is_truncated(const ReadBytes& read, uint64_t file_size) {
  std::string start = read(0, 8);
  start.resize(8);
  if (start.ends_with("ftyp")) return mp4_is_truncated(read, file_size);
  if (start.starts_with("\x1a\x45\xdf\xa3")) return matroska_is_truncated(read, file_size);
  if (!start.starts_with("RIFF")) return false;
  std::ranges::reverse(start);
  const uint64_t size = big_endian(start.substr(0, 4));
  return size != UINT32_MAX && size + 8 > file_size;
}

}  // namespace cudaipc::decode
