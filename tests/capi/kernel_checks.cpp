// Runs the source of the library's kernels on the CPU, thread by thread, with the library's own
// launch plans, at alignments and strides that are hard to reach through the C API.
#include <cstdio>
#include <cstdlib>
#include <random>
#include <set>

#include "memory/copy_kernels.hpp"

namespace {

void expect(bool condition, const char* claim) {
  if (condition) return;
  std::fprintf(stderr, "not so: %s\n", claim);
  std::_Exit(1);
}

}  // namespace

// What copy_kernels.cu uses of CUDA.
#define CUDAIPC_INLINE inline
#define __global__
namespace cudaipc::device {

struct uint4 {
  uint32_t words[4];
};
Grid blockIdx, threadIdx;

template <typename Unit>
Unit load(uint64_t address) {
  expect(address % sizeof(Unit) == 0, "a load is aligned");
  return *reinterpret_cast<const Unit*>(address);
}

template <typename Unit>
void store(uint64_t address, Unit unit) {
  expect(address % sizeof(Unit) == 0, "a store is aligned");
  *reinterpret_cast<Unit*>(address) = unit;
}

}  // namespace cudaipc::device

#include "memory/copy_kernels.cu"  // NOLINT(bugprone-suspicious-include)

namespace {

using cudaipc::Bytes;

std::mt19937 chance(1);  // NOLINT(bugprone-random-generator-seed): each run is the same.

uint32_t below(uint32_t limit) {
  return chance() % limit;
}

Bytes noise(size_t size) {
  Bytes bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(chance());
  return bytes;
}

template <typename Job>
void launch(void (*kernel)(Job), Grid grid, const Job& job) {
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < kThreadsPerBlock; ++threadIdx.x) kernel(job);
    }
  }
}

// Returns the unit that was chosen.
uint32_t check_gather() {
  const auto aligned = [](uint32_t limit) {
    return below(limit) * (below(8) == 0 ? 1 : below(4) == 0 ? 4 : 16);
  };
  const uint32_t rows = 1 + below(60);
  const uint32_t row_bytes = std::max(aligned(60), 1U);
  const bool padded = below(2) == 0;
  std::vector<Bytes> memory(1 + below(3));
  std::vector<cudaipc::Picture> pictures;
  Bytes wanted;
  for (Bytes& frame : memory) {
    cudaipc::Picture& picture = pictures.emplace_back();
    picture.layout.offset[0] = aligned(3);
    picture.layout.stride[0] = row_bytes + (padded ? aligned(3) : 0);
    frame = noise(picture.layout.offset[0] + (rows - 1) * picture.layout.stride[0] + row_bytes);
    picture.base = frame.data();
    for (uint32_t row = 0; row < rows; ++row) {
      const std::byte* first = picture.plane(0) + row * picture.layout.stride[0];
      wanted.insert(wanted.end(), first, first + row_bytes);
    }
  }
  wanted.resize(wanted.size() + 64);
  Bytes found(wanted.size());
  const GatherPlan plan = plan_gather(pictures, rows, row_bytes, found.data());
  launch(plan.unit == 16  ? cudaipc_gather_16
         : plan.unit == 4 ? cudaipc_gather_4
                          : cudaipc_gather_1,
         plan.grid, plan.job);
  expect(found == wanted, "a gather copies every row, and nothing else");
  return plan.unit;
}

void check_pack() {
  cudaipc_plane to{nullptr, 1 + below(5), 1 + below(120), 1 + below(4), 1U << below(3), 0};
  to.stride = to.columns * to.channels * to.sample_bytes + below(9);
  static const Bytes memory = noise(20'000);
  const std::byte* middle = memory.data() + memory.size() / 2;
  const auto any_stride = [] { return int64_t{below(129)} - 64; };
  const cudaipc_pixels from{middle, 0, any_stride(), any_stride(), any_stride()};
  Bytes wanted(to.rows * to.stride);
  for (int64_t row = 0; row < to.rows; ++row) {
    std::byte* next = &wanted[row * to.stride];
    for (int64_t column = 0; column < to.columns; ++column) {
      for (int64_t channel = 0; channel < to.channels; ++channel) {
        const int64_t offset =
            row * from.row_stride + column * from.column_stride + channel * from.channel_stride;
        next = std::copy_n(middle + offset, to.sample_bytes, next);
      }
    }
  }
  Bytes found(wanted.size());
  to.data = found.data();
  const PackPlan plan = plan_pack(from, to);
  launch(cudaipc_pack, plan.grid, plan.job);
  expect(found == wanted, "a pack follows every stride, and leaves the padding alone");
}

}  // namespace

int main() {
  std::set<uint32_t> units;
  for (int round = 0; round < 300; ++round) {
    units.insert(check_gather());
    check_pack();
  }
  expect(units.size() == 3, "each gather kernel has run");
  return 0;
}
