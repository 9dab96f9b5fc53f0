#pragma once

#include "format/video_format.hpp"
#include "memory/picture.hpp"
#include "preprocess/demosaic_maths.hpp"
#include "preprocess/jobs.hpp"

// A Bayer frame is demosaiced in a pass of its own, and is then transformed as planar RGB. So the
// kernels of all other formats have no path for it.
namespace cudaipc {

// Its `to` is left for the caller to set.
DemosaicJob plan_demosaic(const VideoFormat& format, const Picture& picture);

uint64_t demosaiced_bytes(const DemosaicJob& job);

// Makes `source`, which describes the Bayer picture, describe what `job` makes of it.
void read_demosaiced(SourceJob& source, const DemosaicJob& job);

// On the CPU if `gpu` is null, and otherwise queued on `stream`.
void demosaic(DemosaicJob job, Gpu* gpu, CUstream stream);

}  // namespace cudaipc
