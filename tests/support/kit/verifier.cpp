#include "verifier.hpp"

#include <stdexcept>

namespace cudaipc::kit {
namespace {

Planes part_to_read(const Planes& planes, const Reading& reading) {
  return reading.pattern == Pattern::kCheap ? corners_of(planes) : planes;
}

Verdict judge(const Planes& planes, const Reading& reading) {
  if (reading.digest) return {0, {}, digest_of(planes)};
  const uint32_t number = read_number(planes, reading.pattern);
  return {number, find_mismatch(planes, reading.pattern, number), {}};
}

// What an element that knows nothing of GstVideoMeta would see.
Verdict judge_default_layout(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading) {
  std::vector<uint8_t> bytes(info.size);
  if (gst_buffer_extract(buffer, 0, bytes.data(), bytes.size()) != bytes.size()) {
    return {0, "the buffer is smaller than its caps say", {}};
  }
  return judge(part_to_read(planes_at(info, bytes.data()), reading), reading);
}

// CUDA elements take the layout from the memory for textures, and from the meta for copies.
void require_one_layout(GstBuffer* buffer, const GstVideoInfo& memory_info) {
  const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer);
  if (meta == nullptr) throw std::runtime_error("CUDA memory came without a video meta");
  for (guint i = 0; i < meta->n_planes; ++i) {
    if (meta->offset[i] != memory_info.offset[i] || meta->stride[i] != memory_info.stride[i]) {
      throw std::runtime_error("the video meta and the CUDA memory disagree on the layout");
    }
  }
}

}  // namespace

Verifier::~Verifier() {
  release_gpu();
}

Verdict Verifier::check(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading) {
  const std::lock_guard lock(mutex_);
  score_pending(0);
  Verdict verdict = read(buffer, info, reading);
  if (reading.digest) verdict.number = frames_;
  score(verdict, {GST_BUFFER_OFFSET(buffer), GST_BUFFER_IS_DISCONT(buffer)});
  return verdict;
}

void Verifier::check_later(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading,
                           std::chrono::nanoseconds delay) {
  const std::lock_guard lock(mutex_);
  score_pending(kOverlappingLanes - 1);
  pending_.push_back(queue_read(buffer, info, reading, next_lane_++ % kOverlappingLanes, delay));
}

void Verifier::finish() {
  const std::lock_guard lock(mutex_);
  score_pending(0);
}

void Verifier::hold(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading,
                    uint32_t number, size_t limit) {
  const std::lock_guard lock(mutex_);
  Held held{{gst_buffer_ref(buffer), gst_buffer_unref}, info, reading, number};
  held.reading.cpu_map = false;  // the host copy would hide a change on the GPU
  held_.push_back(std::move(held));
  for (; held_.size() > limit; held_.pop_front()) recheck(held_.front());
}

void Verifier::recheck_held() {
  const std::lock_guard lock(mutex_);
  for (const Held& held : held_) recheck(held);
}

void Verifier::release_held() {
  const std::lock_guard lock(mutex_);
  for (; !held_.empty(); held_.pop_front()) recheck(held_.front());
}

int64_t Verifier::frames() const {
  const std::lock_guard lock(mutex_);
  return frames_ + static_cast<int64_t>(pending_.size());
}

GstStructure* Verifier::report() const {
  const std::lock_guard lock(mutex_);
  GstStructure* report =
      gst_structure_new("report", "problem", G_TYPE_STRING, first_problem_.c_str(), nullptr);
  const std::pair<const char*, int64_t> figures[] = {
      {"frames", frames_},   {"wrong", wrong_},         {"misplaced", misplaced_},
      {"missing", missing_}, {"backwards", backwards_}, {"unmarked-gaps", unmarked_gaps_},
      {"first", first_},     {"last", last_},           {"rechecked", rechecked_},
      {"changed", changed_}, {"held", held_.size()},
  };
  for (const auto& [name, figure] : figures) {
    gst_structure_set(report, name, G_TYPE_INT64, figure, nullptr);
  }
  return report;
}

Verdict Verifier::read(GstBuffer* buffer, const GstVideoInfo& info, const Reading& reading) {
  const bool cuda = cuda_memory_of(buffer) != nullptr;
  if (!cuda && !reading.video_meta) return judge_default_layout(buffer, info, reading);
  if (!cuda || reading.cpu_map) {
    const MappedFrame frame(buffer, info, GST_MAP_READ);
    return judge(part_to_read(frame.planes(), reading), reading);
  }
  const Pending pending = queue_read(buffer, info, reading, kOverlappingLanes, {});
  pending.lane->wait();
  return judge(pending.planes, reading);
}

Verifier::Pending Verifier::queue_read(GstBuffer* buffer, const GstVideoInfo& info,
                                       const Reading& reading, size_t lane,
                                       std::chrono::nanoseconds delay) {
  GstCudaMemory* memory = cuda_memory_of(buffer);
  if (memory == nullptr) throw std::runtime_error("gpu-delay-us needs CUDA memory");
  require_one_layout(buffer, memory->info);
  if (stream_ == nullptr || stream_->context != memory->context) {
    score_pending(0);
    release_gpu();
    stream_ = gst_cuda_stream_new(memory->context);
    if (stream_ == nullptr) throw std::runtime_error("cannot make a CUDA stream");
  }
  if (lanes_[lane] == nullptr) lanes_[lane] = std::make_unique<Lane>(memory->context);
  const MappedFrame frame(buffer, info, GST_MAP_READ | GST_MAP_CUDA);
  gst_cuda_memory_sync(memory);
  return {lanes_[lane].get(),
          lanes_[lane]->read(part_to_read(frame.planes(), reading), stream_, delay),
          reading,
          {GST_BUFFER_OFFSET(buffer), GST_BUFFER_IS_DISCONT(buffer)}};
}

void Verifier::score(const Verdict& verdict, const Labels& labels) {
  const int64_t number = verdict.number;
  if (!verdict.problem.empty()) {
    ++wrong_;
    note(verdict.problem);
  }
  if (verdict.digest.empty() && labels.offset != verdict.number) {
    ++misplaced_;
  }
  if (frames_++ == 0) {
    first_ = number;
  } else if (number != last_ + 1) {
    if (number > last_) missing_ += number - last_ - 1;
    if (number <= last_) ++backwards_;
    if (!labels.discont) ++unmarked_gaps_;
  }
  last_ = number;
}

void Verifier::score_pending(size_t keep) {
  while (pending_.size() > keep) {
    const Pending pending = std::move(pending_.front());
    pending_.pop_front();
    pending.lane->wait();
    score(judge(pending.planes, pending.reading), pending.labels);
  }
}

void Verifier::recheck(const Held& held) {
  const Verdict verdict = read(held.buffer.get(), held.info, held.reading);
  ++rechecked_;
  if (verdict.number == held.number && verdict.problem.empty()) return;
  ++changed_;
  note("held frame " + std::to_string(held.number) + " now reads as " +
       std::to_string(verdict.number) + " " + verdict.problem);
}

void Verifier::note(const std::string& problem) {
  if (first_problem_.empty()) first_problem_ = problem;
}

void Verifier::release_gpu() {
  lanes_ = {};
  gst_clear_cuda_stream(&stream_);
}

}  // namespace cudaipc::kit
