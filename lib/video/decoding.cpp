#include "video/decoding.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "base/process.hpp"
#include "base/time_limits.hpp"

namespace cudaipc {
namespace {

struct LoadedLibrary {
  const DecodeLibrary* entry = nullptr;
  std::string problem;
};

// It uses the engine's C++ interface, so it lies beside the engine and has the same hash in its
// name.
std::string library_path() {
  constexpr std::string_view kEngine = "libcudaipc-engine-";
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&decode_library), &self);
  std::filesystem::path path(self.dli_fname != nullptr ? self.dli_fname : "");
  const std::string name = path.filename();
  return path.replace_filename("libcudaipc-decode-" +
                               name.substr(std::min(kEngine.size(), name.size())));
}

LoadedLibrary load() {
  // Never closed: its threads may run for as long as the process does.
  void* library = dlopen(library_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* entry = library != nullptr ? dlsym(library, "cudaipc_decode_library") : nullptr;
  if (entry == nullptr) return {nullptr, printable(dlerror())};
  pause_helpers_at_exit();
  return {static_cast<const DecodeLibrary*>(entry), {}};
}

}  // namespace

Deadline decoding_wait_slice(Deadline deadline) {
  if (process_is_exiting()) throw Error(Errc::Closed, "The process is exiting.");
  return std::min(deadline, Clock::now() + time_limits::kDecodingWaitSlice);
}

const DecodeLibrary& decode_library() {
  // Never destroyed: helper threads use it while the process exits.
  static const auto* const loaded = new LoadedLibrary(load());
  if (loaded->entry != nullptr) return *loaded->entry;
  throw Error(Errc::Unavailable,
              "Video files cannot be read: " + loaded->problem +
                  ". Install FFmpeg's libraries, and build cudaipc with -Ddecode=enabled.");
}

}  // namespace cudaipc
