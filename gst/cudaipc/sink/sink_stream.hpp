#pragma once

#include <gst/base/gstbasesink.h>

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "cudaipc/common/enums.hpp"
#include "cudaipc/common/report.hpp"
#include "cudaipc/common/stats.hpp"
#include "cudaipc/memory/device.hpp"
#include "cudaipc/sink/buffer_copier.hpp"
#include "cudaipc/sink/error_watch.hpp"
#include "cudaipc/sink/pacer.hpp"
#include "session/producer/publisher.hpp"

namespace cudaipc::gst {

// The values of the sink's properties. The element's mutex guards them, and a stream copies them.
struct SinkSettings {
  PublisherOptions publisher;
  int device_id = -1;
  IpcMode mode = IpcMode::Auto;
  unsigned wait_for_clients = 0;
  bool linger = false;
};

// One run of a cudaipcsink, from its start to its stop: it turns buffers and events into calls on a
// Publisher. The element owns it. Its pools refer to it weakly, because they may outlive both. The
// methods are grouped by the thread that calls them.
class SinkStream : public std::enable_shared_from_this<SinkStream> {
 public:
  static std::shared_ptr<SinkStream> start(GstBaseSink* sink, const SinkSettings& settings,
                                           SharedContext& contexts);
  SinkStream(GstBaseSink* sink, const SinkSettings& settings, SharedContext& contexts);

  // For the streaming thread.
  void set_caps(GstCaps* caps);
  void propose_allocation(GstQuery* query);
  void forward(GstEvent* event);
  // Drops the references that the sink keeps to upstream's last buffer.
  void release_upstream_buffers();
  GstFlowReturn render(GstBuffer* buffer);
  GstFlowReturn finish(GstEvent* eos);

  // For any thread.
  [[nodiscard]] Publisher& publisher() { return *publisher_; }
  // Null where host memory is shared.
  [[nodiscard]] const std::shared_ptr<Device>& device() const { return device_; }
  [[nodiscard]] Ref<GstStructure> stats() const;
  static Ref<GstStructure> stats_before_start();
  [[nodiscard]] bool lingers() const { return lingers_; }
  [[nodiscard]] bool has_failed() const { return failed_; }
  // Why a wait in the streaming thread must release the preroll lock.
  enum class Interruption : uint8_t { Unlock = 1, StartingToPlay = 2 };
  void interrupt(Interruption why, bool interrupted);
  // A slot for upstream. Null once the pool or the sink is flushing. Throws Errc::Closed once
  // the sink has stopped.
  std::shared_ptr<Slot> acquire_for(GstBufferPool* pool, uint64_t size);
  void stop();
  // Posts the error, once, and passes it on to the consumers.
  void fail(const std::exception& error) noexcept;

 private:
  template <typename WaitFunction>
  GstFlowReturn wait_through_pauses(gpointer rendered, const WaitFunction& wait);
  GstFlowReturn before_first_frame(GstBuffer* buffer, GstClockTime running_time);
  void send_held_events();
  FrameInfo describe(GstBuffer* buffer, GstClockTime running_time);
  // Publishes the buffer's own memory. False if that is not from the sink's pool.
  bool lend(GstBuffer* buffer, FrameInfo& info);
  void on_gpu_write();
  GstFlowReturn copy(GstBuffer* buffer, FrameInfo info);

  GstBaseSink* sink_;
  std::shared_ptr<WeakElement> weak_sink_;
  ErrorWatch errors_;
  unsigned wait_for_clients_;
  bool lingers_;
  bool keeps_every_frame_;
  bool turned_async_off_ = false;
  std::shared_ptr<Device> device_;
  std::optional<Publisher> publisher_;
  SkipCounts skipped_;
  std::atomic<bool> failed_{false};
  std::atomic<Deadline> write_began_;
  std::atomic<bool> lends_right_after_writes_{false};
  std::mutex interruptions_mutex_;
  std::atomic<unsigned> interruptions_{0};

  std::shared_ptr<BufferCopier> copier_;
  Pacer pacer_;
  // GstBaseSink drops its last sample just before it renders the next buffer. This reference moves
  // the work of freeing it to after that buffer has been announced.
  Ref<GstBuffer> last_lent_;
  bool had_first_frame_ = false;
  std::set<std::string_view> warned_metas_;
  // Events ahead of a first frame that waits for consumers, who would otherwise miss them.
  std::vector<Event> held_events_;
};

}  // namespace cudaipc::gst
