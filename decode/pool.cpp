#include "pool.hpp"

#include <algorithm>
#include <map>

#include "base/cpus.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "cpu/cpu_decoder.hpp"
#include "nvdec/nvdec_decoder.hpp"
#include "nvdec/nvdec_support.hpp"
#include "schedule/run_queue.hpp"

namespace cudaipc::decode {
namespace {

// Beyond one for each thread: these can wait in the middle of a GOP for the next request.
constexpr size_t kWaitingDecoders = 18;

// Sorts the frames of a request into runs, and gives each to NVDEC or to the CPU.
class Pool final : public DecoderPool, public std::enable_shared_from_this<Pool> {
 public:
  Pool(std::shared_ptr<Gpu> gpu, bool stays_warm)
      : gpu_(std::move(gpu)),
        stays_warm_(stays_warm),
        support_(gpu_),
        cpu_(make_cpu_queue()),
        nvdec_(gpu_ ? make_nvdec_queue() : nullptr) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() override {
    if (nvdec_) nvdec_->close();
    cpu_->close();
  }

  [[nodiscard]] const std::shared_ptr<Gpu>& gpu() const override { return gpu_; }

  bool uses_nvdec(const VideoTrack& any_track) override {
    const auto& track = static_cast<const Track&>(any_track);
    const std::string reason = why_not_nvdec(track, track.first_format());
    if (!track.has_logged_decoder.exchange(true)) {
      CUDAIPC_LOG(Decode, Info,
                  track.description.name + (reason.empty()
                                                ? ": NVDEC decodes it."
                                                : ": The CPU decodes it, because " + reason + "."));
    }
    return reason.empty();
  }

  FormatRef format_of(const VideoTrack& any_track) override {
    const auto& track = static_cast<const Track&>(any_track);
    const std::string_view pixels = usual_pixel_format(track);
    return pixels.empty() ? track.description.format
                          : track.format_for(track.first_format(), pixels);
  }

  void decode(const TrackRef& any_track, std::span<const WantedFrame> frames,
              const std::weak_ptr<PictureSink>& sink) override {
    if (frames.empty()) return;
    const auto track = std::static_pointer_cast<const Track>(any_track);
    std::list<Run> for_cpu = sort_into_runs(track, frames, sink);
    const std::string_view usual = usual_pixel_format(*track);
    std::list<Run> for_nvdec;
    for (auto each = for_cpu.begin(); each != for_cpu.end();) {
      const auto run = each++;
      run->usual_pixel_format = usual;
      if (suits_nvdec(*run)) for_nvdec.splice(for_nvdec.end(), for_cpu, run);
    }
    const std::shared_ptr<void> owner = stays_warm_ ? shared_from_this() : nullptr;
    if (!for_nvdec.empty()) nvdec_->add(std::move(for_nvdec), owner);
    if (!for_cpu.empty()) cpu_->add(std::move(for_cpu), owner);
  }

 private:
  // The runs come in the order in which the request first needs them.
  static std::list<Run> sort_into_runs(const std::shared_ptr<const Track>& track,
                                       std::span<const WantedFrame> frames,
                                       const std::weak_ptr<PictureSink>& sink) {
    std::list<Run> runs;
    std::map<uint32_t, Run*> by_start;
    const auto [first, last] = std::ranges::minmax(frames, {}, &WantedFrame::index);
    const bool is_advancing = track->note_request(first.index, last.index);
    for (const WantedFrame& frame : frames) {
      const uint32_t packet = track->frames[frame.index];
      const uint32_t start = packet != kNoPacket ? track->packets[packet].start : kNoPacket;
      Run*& run = by_start[start];
      if (run == nullptr) run = &runs.emplace_back(track, start);
      run->add(packet, frame, sink);
      if (frame.index == last.index) {
        run->is_continued = is_advancing && track->end_of_gop(frame.index) > frame.index + 1;
      }
    }
    return runs;
  }

  std::string why_not_nvdec(const Track& track, const PictureFormat& picture) {
    return gpu_ ? support_.why_not(track, picture) : "its frames are wanted on the host";
  }

  // The CPU gives its share of a track in NVDEC's format, so that all frames have one.
  std::string_view usual_pixel_format(const Track& track) {
    const auto kind = NvdecKind::of(track.codec_id(), track.first_format());
    return uses_nvdec(track) && kind ? kind->pixel_format() : "";
  }

  bool suits_nvdec(const Run& run) {
    const Track& track = *run.track();
    if (!gpu_ || run.start() == kNoPacket) return false;
    const PacketEntry& start = track.packets[run.start()];
    return run.start() >= track.first_regular_packet && start.is_key && !start.is_recovery_point &&
           support_.why_not(track, track.sequence_at(run.start()).format).empty();
  }

  [[nodiscard]] std::shared_ptr<RunQueue> make_cpu_queue() const {
    return std::make_shared<RunQueue>(RunQueue::Options{
        .thread_name = "cudaipc-decode",
        .threads = usable_cpus(),
        .decoders = usable_cpus() + kWaitingDecoders,
        .budget = limits::kDecoderPoolBytes,
        .bytes_for = CpuDecoder::bytes_for,
        .make_decoder = [gpu = gpu_] { return std::make_unique<CpuDecoder>(gpu); },
        .pass_on =
            [](Run run, const Error* error) {
              run.fail_all(error != nullptr ? *error
                                            : Error(Errc::Closed, "The process is exiting."));
            }});
  }

  std::shared_ptr<RunQueue> make_nvdec_queue() {
    // A second decoder keeps an engine busy while the first parses, maps or starts again.
    const unsigned threads = std::max(2 * support_.engines(), 4U);
    return std::make_shared<RunQueue>(RunQueue::Options{
        .thread_name = "cudaipc-nvdec",
        .threads = threads,
        .decoders = threads + kWaitingDecoders,
        .budget = limits::kDecoderPoolBytes,
        .bytes_for = NvdecDecoder::bytes_for,
        .make_decoder = [gpu = gpu_] { return std::make_unique<NvdecDecoder>(gpu); },
        .pass_on =
            [cpu = cpu_](Run run, const Error* error) {
              if (error != nullptr && error->code() != Errc::StreamChanged) {
                CUDAIPC_LOG(Decode, Warning,
                            run.track()->description.name + ": The CPU takes over from NVDEC. " +
                                error->what());
              }
              std::list<Run> runs;
              runs.push_back(std::move(run));
              cpu->add(std::move(runs), nullptr);
            }});
  }

  const std::shared_ptr<Gpu> gpu_;
  const bool stays_warm_;
  NvdecSupport support_;
  const std::shared_ptr<RunQueue> cpu_;
  const std::shared_ptr<RunQueue> nvdec_;  // Null on the host.
};

struct Pools {
  std::mutex mutex;
  std::map<std::pair<CUcontext, bool>, std::weak_ptr<Pool>> by_context;
};

}  // namespace

std::shared_ptr<DecoderPool> pool_for(const std::shared_ptr<Gpu>& gpu, bool stays_warm) {
  auto& pools = per_process<Pools>();
  const std::lock_guard lock(pools.mutex);
  std::erase_if(pools.by_context, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Pool>& known = pools.by_context[{gpu ? gpu->context() : nullptr, stays_warm}];
  std::shared_ptr<Pool> pool = known.lock();
  if (!pool) known = pool = std::make_shared<Pool>(gpu, stays_warm);
  return pool;
}

}  // namespace cudaipc::decode
