#include <exception>

#include "base/limits.hpp"
#include "capi/batch.hpp"
#include "session/consumer/store.hpp"

namespace cudaipc::capi {
namespace {

// While one stream is awaited, the others are asked this often whether they have failed.
constexpr std::chrono::milliseconds kRoundInterval{100};

struct Request {
  std::vector<uint64_t> indices;
  std::vector<Frame> frames;  // One for each index; empty until it has come.
  std::unique_ptr<cudaipc_batch> batch;
  std::exception_ptr failure;
};

std::string size_text(const VideoFormat& format) {
  return std::to_string(format.width()) + "x" + std::to_string(format.height()) + " " +
         std::string(format.pixels().name);
}

// The stores of a reader. For one thread at a time.
class Streams {
 public:
  Streams(std::span<const char* const> addresses, const cudaipc_store_options& options) {
    if (options.cuda_context != nullptr) use_.emplace(options.cuda_context);
    // One context for all, so that one kernel can read them: by default the first producer's.
    const GpuChooser choose = [chooser = gpu_chooser(options.cuda_context, options.cuda_device_id),
                               chosen = std::make_shared<std::shared_ptr<Gpu>>()](int device) {
      return *chosen ? *chosen : (*chosen = chooser(device));
    };
    for (const char* address : addresses) {
      require(address != nullptr, "An address is NULL");
      const StoreOptions store{address, limits::kMaxHeld, options.connection_timeout_ms, choose};
      streams_.push_back({store, nullptr});
      named(streams_.size() - 1, [&] { streams_.back().store = std::make_unique<Store>(store); });
    }
  }

  [[nodiscard]] uint32_t count() const { return static_cast<uint32_t>(streams_.size()); }

  // Whether a frame that is there can be had without a word to its producer.
  [[nodiscard]] bool all_at_hand() const { return std::ranges::all_of(streams_, &Stream::at_hand); }

  // Takes the frames that are there, waiting until `deadline` for those that are not. True once the
  // request has them all, and they match.
  bool fetch(Request& request, Deadline deadline) {
    const size_t per_stream = request.indices.size() / streams_.size();
    const auto take = [&](size_t i, Deadline until) {
      if (!request.frames[i]) request.frames[i] = get(i / per_stream, request.indices[i], until);
      return static_cast<bool>(request.frames[i]);
    };
    // All are asked for before any is awaited, so that their round trips overlap.
    for (;;) {
      std::optional<size_t> first_missing;
      for (size_t i = 0; i < request.indices.size(); ++i) {
        if (!take(i, kNoWait) && !first_missing) first_missing = i;
      }
      if (!first_missing) break;
      if (deadline == kNoWait || !take(*first_missing, deadline)) return false;
    }
    for (size_t i = 0; i < request.frames.size(); ++i) {
      named(i / per_stream, [&] { require_match(request.frames[i], request.frames[0]); });
    }
    return true;
  }

 private:
  struct Stream {
    StoreOptions options;
    std::unique_ptr<Store> store;  // Null after a failure, so that the next batch connects anew.
    bool at_hand = false;
  };

  [[nodiscard]] std::string name_of(size_t number) const {
    return "Stream " + std::to_string(number) + " (" + printable(streams_[number].options.address) +
           ")";
  }

  template <typename Step>
  void named(size_t number, const Step& step) const {
    try {
      step();
    } catch (const Error& error) {
      throw Error(error.code(), name_of(number) + ": " + error.what());
    }
  }

  Frame get(size_t number, uint64_t index, Deadline deadline) {
    Stream& stream = streams_[number];
    Frame frame;
    named(number, [&] {
      try {
        if (!stream.store) stream.store = std::make_unique<Store>(stream.options);
        frame = stream.store->get(index, deadline);
        if (frame && !stream.at_hand) stream.at_hand = stream.store->keeps_every_frame();
      } catch (const Error& error) {
        if (error.code() == Errc::NoSuchFrame) throw;
        stream = {stream.options, nullptr};
        throw Error(error.code(), error.what() + drop_failed_stores());
      }
    });
    return frame;
  }

  // So that producers that restart together cost one batch, not one each. Returns words that
  // name the streams.
  std::string drop_failed_stores() {
    std::string names;
    for (size_t number = 0; number < streams_.size(); ++number) {
      Stream& stream = streams_[number];
      if (!stream.store || !stream.store->has_failed()) continue;
      stream = {stream.options, nullptr};
      names += " " + name_of(number) + " has failed too.";
    }
    return names;
  }

  void require_match(const Frame& frame, const Frame& first) const {
    const VideoFormat& format = frame.format()->video();
    const VideoFormat& wanted = first.format()->video();
    if (format.pixels().plane_count != 1) {
      throw Error(
          Errc::InvalidArgument,
          std::string(format.pixels().name) +
              " has several planes, and a batch holds one: convert it to RGB in the producer");
    }
    if (&format.pixels() != &wanted.pixels() || format.width() != wanted.width() ||
        format.height() != wanted.height()) {
      throw Error(Errc::InvalidArgument, "Frame " + std::to_string(frame.info().index) + " is " +
                                             size_text(format) + ", but the batch starts with " +
                                             size_text(wanted) + " from " +
                                             printable(streams_[0].options.address) +
                                             ": scale them to one size and format");
    }
  }

  // The helper may begin to work in the caller's context even just after the reader's close.
  std::optional<Gpu::Use> use_;
  std::vector<Stream> streams_;
};

// Serves requests in order. A helper thread does whatever may block, and owns `streams_` and
// `maker_` while any request is waiting. Otherwise they belong to whoever holds `mutex_`.
class BatchReader : public std::enable_shared_from_this<BatchReader> {
 public:
  BatchReader(std::span<const char* const> addresses, const cudaipc_store_options& options)
      : streams_(std::in_place, addresses, options), stream_count_(streams_->count()) {}

  void start() {
    start_helper_thread("cudaipc-batch", [self = shared_from_this()] { self->serve(); });
  }

  void submit(const uint64_t* indices, size_t frames) {
    Request request;
    request.indices.assign(indices, indices + frames * stream_count_);
    request.frames.resize(request.indices.size());
    const std::lock_guard lock(mutex_);
    // Waking the helper would take half as long as the GPU takes to fill a batch.
    if (waiting_.empty() && streams_->all_at_hand() && advance(request, kNoWait)) {
      done_.push_back(std::move(request));
      finished_.notify_all();
    } else {
      waiting_.push_back(std::move(request));
      wanted_.notify_one();
    }
  }

  // Null at `deadline`.
  std::unique_ptr<cudaipc_batch> get(Deadline deadline) {
    std::unique_lock lock(mutex_);
    while (done_.empty()) {
      require(!waiting_.empty(), "No batch is on its way: submit one first");
      if (Clock::now() >= deadline) return nullptr;
      wait_until(finished_, lock, deadline);
    }
    Request request = std::move(done_.front());
    done_.pop_front();
    if (request.failure) std::rethrow_exception(request.failure);
    return std::move(request.batch);
  }

  // An idle reader leaves its streams now, a busy one when the helper next looks up.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    done_.clear();
    if (waiting_.empty()) streams_.reset();
    wanted_.notify_one();
  }

  Warnings& warnings() { return warnings_; }

 private:
  // True once the request has its batch or its failure. With kNoWait it takes only microseconds.
  bool advance(Request& request, Deadline deadline) noexcept {
    try {
      if (!streams_->fetch(request, deadline)) return false;
      request.batch = deadline == kNoWait ? maker_.make_at_once(request.frames, stream_count_)
                                          : maker_.make(request.frames, stream_count_);
      return request.batch != nullptr;
    } catch (...) {
      request.failure = std::current_exception();
      request.frames.clear();
      return true;
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      wanted_.wait(lock, [&] { return closed_ || !waiting_.empty(); });
      if (closed_) return;
      Request& request = waiting_.front();  // A deque's elements stay put while it grows.
      lock.unlock();
      bool finished = false;
      if (!run_helper_step([&] { finished = advance(request, Clock::now() + kRoundInterval); })) {
        return abandon(shared_from_this());  // The process is exiting.
      }
      lock.lock();
      if (!finished) continue;
      done_.push_back(std::move(request));
      waiting_.pop_front();
      finished_.notify_all();
    }
  }

  Warnings warnings_;
  std::optional<Streams> streams_;
  const uint32_t stream_count_;
  BatchMaker maker_{warnings_};

  std::mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable finished_;
  std::deque<Request> waiting_;
  std::deque<Request> done_;
  bool closed_ = false;
};

}  // namespace
}  // namespace cudaipc::capi

using namespace cudaipc;
using namespace cudaipc::capi;

struct cudaipc_batch_reader {
  ProcessStamp stamp;
  std::shared_ptr<BatchReader> reader;
};

cudaipc_status cudaipc_batch_reader_open(const char* const* addresses, size_t address_count,
                                         const cudaipc_store_options* options,
                                         cudaipc_batch_reader** reader) {
  return guarded([&] {
    auto& result = result_at(reader);
    require(addresses != nullptr && address_count != 0,
            "A batch reader needs at least one address");
    auto self = std::make_unique<cudaipc_batch_reader>();
    self->reader = std::make_shared<BatchReader>(
        std::span(addresses, address_count), with_defaults(CUDAIPC_STORE_OPTIONS_INIT, options));
    self->reader->start();
    result = self.release();
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_reader_submit(cudaipc_batch_reader* reader, const uint64_t* indices,
                                           size_t frames) {
  return guarded([&] {
    static_assert(CUDAIPC_MAX_BATCH_FRAMES == 1024);
    require(indices != nullptr && frames >= 1 && frames <= CUDAIPC_MAX_BATCH_FRAMES,
            "A batch takes from 1 to 1024 frames of each stream");
    usable(reader).reader->submit(indices, frames);
    return CUDAIPC_OK;
  });
}

cudaipc_status cudaipc_batch_reader_get(cudaipc_batch_reader* reader, int64_t timeout_ms,
                                        cudaipc_batch** batch) {
  return guarded([&] {
    auto& result = result_at(batch);
    result = usable(reader).reader->get(deadline_of(timeout_ms)).release();
    if (result == nullptr) return report(CUDAIPC_TIMED_OUT, "The batch did not come in time");
    return CUDAIPC_OK;
  });
}

const char* cudaipc_batch_reader_take_warning(cudaipc_batch_reader* reader) {
  if (reader == nullptr || reader->stamp.inherited()) return nullptr;
  return take_warning(reader->reader->warnings());
}

void cudaipc_batch_reader_close(cudaipc_batch_reader* reader) {
  if (reader == nullptr || reader->stamp.inherited()) return;
  reader->reader->close();
  delete reader;
}
