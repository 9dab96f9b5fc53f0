#include "capi/boundary.hpp"

#include <array>
#include <new>
#include <span>

#include "base/limits.hpp"
#include "capi/version.h"

namespace cudaipc::capi {
namespace {

constexpr size_t kMaxStructBytes = 4096;

// Has no destructor, because exit() ends the thread's objects before it runs the exit handlers,
// which may call us.
class ThreadText {
 public:
  void set(std::string_view text) noexcept {
    letters_[text.copy(letters_.data(), letters_.size() - 1)] = '\0';
  }
  [[nodiscard]] const char* get() const noexcept { return letters_.data(); }

 private:
  std::array<char, 2 * limits::kTextBytes> letters_{};
};

thread_local ThreadText last_error;

cudaipc_status status_of(Errc code) {
  switch (code) {
    case Errc::InvalidArgument:
      return CUDAIPC_ERROR_INVALID_ARGUMENT;
    case Errc::Address:
      return CUDAIPC_ERROR_ADDRESS;
    case Errc::AddressInUse:
      return CUDAIPC_ERROR_ADDRESS_IN_USE;
    case Errc::Permission:
      return CUDAIPC_ERROR_PERMISSION;
    case Errc::NoProducer:
      return CUDAIPC_ERROR_NO_PRODUCER;
    case Errc::Refused:
      return CUDAIPC_ERROR_REFUSED;
    case Errc::ProducerLost:
      return CUDAIPC_ERROR_PRODUCER_LOST;
    case Errc::Evicted:
      return CUDAIPC_ERROR_EVICTED;
    case Errc::Protocol:
      return CUDAIPC_ERROR_PROTOCOL;
    case Errc::Unavailable:
      return CUDAIPC_ERROR_UNAVAILABLE;
    case Errc::Driver:
      return CUDAIPC_ERROR_DRIVER;
    case Errc::OutOfMemory:
      return CUDAIPC_ERROR_OUT_OF_MEMORY;
    case Errc::NoSuchFrame:
      return CUDAIPC_ERROR_NO_SUCH_FRAME;
    case Errc::FrameFailed:
      return CUDAIPC_ERROR_FRAME_FAILED;
    case Errc::NoSuchFile:
      return CUDAIPC_ERROR_NO_SUCH_FILE;
    case Errc::BadFile:
      return CUDAIPC_ERROR_BAD_FILE;
    case Errc::Closed:
      return CUDAIPC_ERROR_CLOSED;
    case Errc::Forked:
      return CUDAIPC_ERROR_FORKED;
    case Errc::StreamChanged:
      return CUDAIPC_ERROR_STREAM_CHANGED;
    case Errc::System:
    case Errc::OutOfFds:
      break;
  }
  return CUDAIPC_ERROR_SYSTEM;
}

}  // namespace

cudaipc_status report(cudaipc_status status, const char* text) noexcept {
  last_error.set(text);
  return status;
}

cudaipc_status report_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(status_of(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return report(CUDAIPC_ERROR_OUT_OF_MEMORY, "Out of host memory");
  } catch (const std::exception& error) {
    return report(CUDAIPC_ERROR_SYSTEM, error.what());
  }
}

void overlay_options(void* defaults, size_t size, const void* given) {
  if (given == nullptr) return;
  const size_t given_size = *static_cast<const size_t*>(given);
  require(given_size >= sizeof(size_t) && given_size <= kMaxStructBytes,
          "The options have no valid struct_size: start them from their _INIT value");
  const std::span bytes(static_cast<const char*>(given), given_size);
  const size_t known = std::min(size, given_size);
  require(std::ranges::all_of(bytes.subspan(known), [](char byte) { return byte == 0; }),
          "The options set a field that this libcudaipc does not know: install a newer one");
  std::memcpy(defaults, given, known);
}

std::optional<Transport> wanted_transport(cudaipc_ipc_mode mode) {
  require(static_cast<unsigned>(mode) <= CUDAIPC_IPC_MODE_HOST,
          "ipc_mode must be auto, mmap, legacy or host");
  if (mode == CUDAIPC_IPC_MODE_AUTO) return std::nullopt;
  return static_cast<Transport>(mode);
}

std::shared_ptr<Gpu> choose_gpu(cudaipc_context context, int device, int fallback) {
  if (context != nullptr) return Gpu::adopt(context);
  return Gpu::primary(device >= 0 ? device : std::max(fallback, 0));
}

GpuChooser gpu_chooser(cudaipc_context context, int device) {
  require(device >= -1, "cuda_device_id must be a GPU's ordinal, or -1");
  return [=](int producer_device) { return choose_gpu(context, device, producer_device); };
}

GpuChooser one_gpu_chooser(cudaipc_context context, int device) {
  // A reader's thread may begin to use the caller's context even just after the reader's close.
  return [chooser = gpu_chooser(context, device),
          use = context != nullptr ? std::make_shared<Gpu::Use>(context) : nullptr,
          chosen = std::make_shared<std::shared_ptr<Gpu>>()](int producer_device) {
    return *chosen ? *chosen : (*chosen = chooser(producer_device));
  };
}

const char* take_warning(Warnings& warnings) noexcept {
  const auto warning = warnings.take();
  if (!warning) return nullptr;
  thread_local ThreadText taken;
  taken.set(*warning);
  return taken.get();
}

}  // namespace cudaipc::capi

const char* cudaipc_version() {
  return CUDAIPC_VERSION;
}

const char* cudaipc_last_error() {
  return cudaipc::capi::last_error.get();
}

cudaipc_status cudaipc_context_wait_unused(cudaipc_context context, int64_t timeout_ms) {
  using namespace cudaipc::capi;
  return guarded([&] {
    require(context != nullptr, "The context is NULL");
    if (cudaipc::wait_until_unused(context, deadline_of(timeout_ms))) return CUDAIPC_OK;
    return report(CUDAIPC_TIMED_OUT,
                  "The context is still in use: close and release all that works in it. In legacy "
                  "mode, consumers must release its frames too");
  });
}
