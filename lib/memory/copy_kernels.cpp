#include "memory/copy_kernels.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cuda/driver.hpp"

namespace cudaipc {
namespace {

constexpr char kPtx[] =
#include "memory/copy_kernels.ptx.inc"
    ;

uint32_t blocks_for(uint32_t items, uint32_t per_block) {
  return (items + per_block - 1) / per_block;
}

void launch(CUfunction kernel, Grid grid, void* job, CUstream stream) {
  check_cuda(driver().cuLaunchKernel(kernel, grid.x, grid.y, 1, kThreadsPerBlock, 1, 1, 0, stream,
                                     &job, nullptr),
             "cuLaunchKernel");
}

}  // namespace

std::shared_ptr<CopyKernels> CopyKernels::load(const std::shared_ptr<Gpu>& gpu,
                                               Warnings& warnings) {
  try {
    return std::make_shared<CopyKernels>(gpu);
  } catch (const Error& error) {
    const std::string warning =
        std::string("Slower copies are used in place of the copy kernels. ") + error.what();
    CUDAIPC_LOG(Cuda, Warning, warning);
    warnings.add(warning);
    return nullptr;
  }
}

CopyKernels::CopyKernels(std::shared_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)),
      gather_16_(gpu_->kernel(kPtx, "cudaipc_gather_16")),
      gather_4_(gpu_->kernel(kPtx, "cudaipc_gather_4")),
      gather_1_(gpu_->kernel(kPtx, "cudaipc_gather_1")),
      pack_(gpu_->kernel(kPtx, "cudaipc_pack")),
      pack_tensor_(gpu_->kernel(kPtx, "cudaipc_pack_tensor")) {}

void CopyKernels::gather(std::span<const Picture> pictures, uint32_t rows, uint32_t row_bytes,
                         std::byte* to, CUstream stream) const {
  while (!pictures.empty()) {
    GatherPlan plan = plan_gather(pictures, rows, row_bytes, to);
    CUfunction kernel = plan.unit == 16 ? gather_16_ : plan.unit == 4 ? gather_4_ : gather_1_;
    launch(kernel, plan.grid, &plan.job, stream);
    pictures = pictures.subspan(plan.grid.y);
    to += uint64_t{plan.grid.y} * rows * row_bytes;
  }
}

void CopyKernels::pack(const cudaipc_pixels& from, const cudaipc_plane& to, CUstream stream) const {
  PackPlan plan = plan_pack(from, to);
  launch(pack_, plan.grid, &plan.job, stream);
}

void CopyKernels::pack(PackTensorJob job, CUstream stream) const {
  launch(pack_tensor_, {blocks_for(job.units, kThreadsPerBlock), 1}, &job, stream);
}

GatherPlan plan_gather(std::span<const Picture> pictures, uint32_t rows, uint32_t row_bytes,
                       std::byte* to) {
  const auto count =
      static_cast<uint32_t>(std::min<size_t>(pictures.size(), GatherJob::kMaxFrames));
  GatherJob job{};
  job.to = device_pointer(to);
  uint64_t address_bits = job.to;
  uint32_t stride_bits = 0;
  bool padded = false;
  for (uint32_t i = 0; i < count; ++i) {
    job.from[i] = device_pointer(pictures[i].plane(0));
    job.stride[i] = pictures[i].layout.stride[0];
    address_bits |= job.from[i];
    stride_bits |= job.stride[i];
    padded = padded || job.stride[i] != row_bytes;
  }
  // A frame with no padding is one long row, which is more often a whole number of wide units.
  const uint32_t run_bytes = padded ? row_bytes : rows * row_bytes;
  const uint64_t bits = address_bits | run_bytes | (padded ? stride_bits : 0);
  const uint32_t unit = bits % 16 == 0 ? 16 : bits % 4 == 0 ? 4 : 1;
  job.row_units = run_bytes / unit;
  job.frame_units = rows * row_bytes / unit;
  return {job, {blocks_for(job.frame_units, GatherJob::kUnitsPerBlock), count}, unit};
}

PackPlan plan_pack(const cudaipc_pixels& from, const cudaipc_plane& to) {
  const PackJob job{.from = reinterpret_cast<uint64_t>(from.data),
                    .row_stride = from.row_stride,
                    .column_stride = from.column_stride,
                    .channel_stride = from.channel_stride,
                    .to = reinterpret_cast<uint64_t>(to.data),
                    .to_stride = static_cast<uint32_t>(to.stride),
                    .row_bytes = to.columns * to.channels * to.sample_bytes,
                    .channels = to.channels,
                    .sample_bytes = to.sample_bytes};
  return {job, {blocks_for(job.row_bytes, kThreadsPerBlock), to.rows}};
}

PackTensorJob plan_pack(const cudaipc_tensor& from, std::byte* to) {
  PackTensorJob job{};
  job.from = reinterpret_cast<uint64_t>(from.data);
  job.to = device_pointer(to);
  const uint32_t element_bytes = from.type.bits * from.type.lanes / 8;
  uint64_t address_bits = job.from | element_bytes | 8;
  for (uint32_t axis = 0; axis < from.dimensions; ++axis) {
    if (from.shape[axis] > 1) address_bits |= from.strides[axis];
  }
  job.unit_bytes = 1U << std::countr_zero(address_bits);
  std::ranges::fill(job.size, 1);
  job.units = job.size[0] = element_bytes / job.unit_bytes;
  job.stride[0] = job.unit_bytes;
  size_t last = 0;
  for (uint32_t axis = from.dimensions; axis-- > 0;) {
    if (from.shape[axis] == 1) continue;
    if (from.strides[axis] != job.stride[last] * job.size[last]) {
      if (job.size[last] > 1) ++last;
      job.stride[last] = from.strides[axis];
    }
    job.size[last] *= from.shape[axis];
    job.units *= from.shape[axis];
  }
  return job;
}

}  // namespace cudaipc
