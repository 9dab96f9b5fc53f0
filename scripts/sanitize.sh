# shellcheck shell=bash disable=SC2154  # Variables are shared with ./run and setup.sh.
# Sanitizer builds. Their runtime is preloaded, so that programs that were built without it
# (gst-launch-1.0, Python) can load the instrumented plugin, library and simulated driver.

# precompile_headers FILE FLAGS...: saves about a quarter of the build time. A source whose flags
# differ reads the headers as text.
precompile_headers() {
  printf '#include <%s>\n' algorithm array atomic chrono condition_variable deque functional list \
    map memory mutex optional set span string thread variant vector >"$1"
  "${CXX:-c++}" -x c++-header -std=c++20 -fPIC -pthread -D_GLIBCXX_ASSERTIONS=1 \
    -D_FILE_OFFSET_BITS=64 "$@" || rm -f "$1.gch"
}

add_sanitizer_options() {
  local sanitizers=${CUDAIPC_SANITIZE/address/address,undefined} headers=$build.hpp
  # Line numbers are enough for a report, and these options nearly halve the build time.
  local flags=(-g1 -fno-omit-frame-pointer)
  # The check of virtual tables opens a pipe, so it would fail the tests that use up every fd.
  [[ $CUDAIPC_SANITIZE != address ]] || flags+=(-fno-sanitize=vptr)
  precompile_headers "$headers" -fsanitize="$sanitizers" "${flags[@]}"
  options+=(-Db_sanitize="$sanitizers" -Db_lundef=false -Doptimization=0 -Ddebug=false
    -Dc_args="${flags[*]}" -Dcpp_args="${flags[*]} -Wno-invalid-pch -include ${headers@Q}")
}

runtime_library() {
  "${CC:-cc}" -print-file-name="$1"
}

# Shells, compilers and Python leak by design, so leaks are sought only in the programs named here.
list_leak_checked_programs() {
  local program
  mkdir -p "$build/leak-checked"
  while IFS= read -r program; do
    [[ -e $build/leak-checked/$program ]] || echo detect_leaks=1 >"$build/leak-checked/$program"
  done < <(echo gst-launch-1.0 && find "$build" -type f -executable ! -name '*.*' -printf '%f\n')
}

use_sanitizer() {
  local settings=$root/tests/support/sanitize
  if [[ $CUDAIPC_SANITIZE == address ]]; then
    list_leak_checked_programs
    # GCC 12's runtime misreads a loaded library's thread-local block where that happens to start
    # 16 bytes into a page, and the search for leaks then crashes.
    ASAN_OPTIONS="intercept_tls_get_addr=0:${ASAN_OPTIONS:-}"
    export ASAN_OPTIONS="detect_leaks=0:include_if_exists='$build/leak-checked/%b':$ASAN_OPTIONS"
    export LSAN_OPTIONS="suppressions='$settings/leaks.supp':print_suppressions=0:${LSAN_OPTIONS:-}"
    export UBSAN_OPTIONS="halt_on_error=1:print_stacktrace=1:${UBSAN_OPTIONS:-}"
    # ASan looks for the C++ runtime as it starts, and C programs load theirs later.
    LD_PRELOAD=$(runtime_library libasan.so):${prefix:+$prefix/lib/}libstdc++.so.6
  else
    # TSan would see the memcpy and free of GLib and GStreamer, but not the atomics that order them.
    TSAN_OPTIONS="ignore_interceptors_accesses=1:halt_on_error=1:${TSAN_OPTIONS:-}"
    export TSAN_OPTIONS="suppressions='$settings/threads.supp':$TSAN_OPTIONS"
    # By name, because LD_PRELOAD cannot hold a path with spaces.
    prepend LD_LIBRARY_PATH "$build/tests/support/sanitize"
    LD_PRELOAD=$(runtime_library libtsan.so):libglib-locks.so
  fi
  export LD_PRELOAD
}
