# shellcheck shell=bash disable=SC2154,SC2119,SC2120  # Variables are shared with ./run and environment.sh.
# How ./run gets a build in a checkout. A bundle has bundle-setup.sh in this file's place.

# shellcheck source=scripts/compat.sh
source "$root/scripts/compat.sh"
# shellcheck source=scripts/environment.sh
source "$root/scripts/environment.sh"
# shellcheck source=scripts/fuzz.sh
source "$root/scripts/fuzz.sh"
# shellcheck source=scripts/portable.sh
source "$root/scripts/portable.sh"
# shellcheck source=scripts/sanitize.sh
source "$root/scripts/sanitize.sh"
# shellcheck source=scripts/wheel.sh
source "$root/scripts/wheel.sh"

choose_build() {
  [[ $root != *:* ]] || die "search paths cannot hold a colon: move the checkout out of $root"
  command -v "${CXX:-c++}" >/dev/null || [[ -n ${CXX:-} ]] ||
    die "there is no C++ compiler: install g++ 12 or later (Debian and Ubuntu: apt install g++)"
  [[ ${CUDAIPC_SANITIZE:-} =~ ^(address|thread|)$ ]] || die "CUDAIPC_SANITIZE must be address or thread"
  use_environment
  build=$root/.build/$name${CUDAIPC_SANITIZE:+-$CUDAIPC_SANITIZE}
  mkdir -p "$root/.build"
}

# Runs a command while no other ./run is changing this build.
build_step() (
  exec 9>"$build.lock" </dev/null
  flock 9
  # LIBRARY_PATH may hold CUDA's stub driver. LD_PRELOAD is a sanitizer, if ./run is nested.
  unset LIBRARY_PATH LD_PRELOAD
  "$@" 9>&-
)

quietly() {
  "$@" >"$build.log" 2>&1 || { cat "$build.log" >&2 && die "the project could not be configured"; }
}

configure() {
  local options settings=$prefix${CUDAIPC_MESON_OPTIONS:+ $CUDAIPC_MESON_OPTIONS}${link_option:+ $link_option}
  [[ -e $build/build.ninja && -e $build/prefix && $(<"$build/prefix") == "$settings" ]] && return
  say "configuring ${build#"$root"/}"
  read -ra options <<<"-Dwerror=true ${CUDAIPC_MESON_OPTIONS:-}"
  [[ -z $prefix ]] || options+=(-D{c,cpp}_link_args="-Wl,--enable-new-dtags,-rpath,$prefix/lib${link_option:+,$link_option}")
  [[ -z ${CUDAIPC_SANITIZE:-} ]] || add_sanitizer_options
  rm -rf "$build"
  quietly meson setup "${options[@]}" "$build" "$root"
  echo "$settings" >"$build/prefix"
}

compile() {
  configure
  [[ $(ninja -C "$build" -n "$@" 2>&1) == *'no work to do'* ]] && return
  say "building ${build#"$root"/}"
  quietly ninja -C "$build" build.ninja
  if [[ -t 2 ]]; then
    ninja -C "$build" "$@" >&2
  else
    ninja -C "$build" --quiet "$@" >&2
  fi || die "the build failed"
}

build_targets() {
  choose_build
  build_step compile "$@"
}

# Builds the targets given, or else all. A sanitizer build always needs all.
prepare() {
  [[ -z ${CUDAIPC_SANITIZE:-} ]] || set --
  build_targets "$@"
  use_build
  [[ -z ${CUDAIPC_SANITIZE:-} ]] || use_sanitizer
}

prepare_tests() {
  (choose_build && add_pytorch && add_ray)
  prepare
}

run_unit_tests() {
  # The unit tests are linked to their sanitizer; Meson itself needs none.
  LD_PRELOAD='' meson test -C "$build" --no-rebuild --print-errorlogs
}

make_linters() {
  linters=$(environment_prefix lint)
  make_environment "$linters" "$(<"$root/scripts/lint-environment.yml")" "The linters"
}

kernels() {
  choose_build
  make_linters
  exec python3 "$root/scripts/kernels.py" --nvrtc "$linters/lib/libnvrtc.so.12" "$@"
}

lint() {
  choose_build
  build_step configure
  build_step quietly ninja -C "$build" build.ninja
  make_linters
  exec python3 "$root/scripts/lint.py" --build "$build" --linters "$linters/bin" "$@"
}

check_install() {
  choose_build
  exec "$root/scripts/check-install" "$@"
}

# conda-forge's FFmpeg is too large and is GPL, so the decode library is built again.
compile_slim() {
  # The system's linker may be older than the portable assembler, and then relaxes its code wrongly.
  local build=$build-slim link_option=--no-relax
  prepend PKG_CONFIG_PATH "$slim_ffmpeg/lib/pkgconfig"
  CUDAIPC_MESON_OPTIONS+=$(printf ' -D%s=disabled' plugin python tools examples tests)
  build_step compile
}

bundle() {
  (($# == 0)) || misuse "bundle takes no arguments"
  [[ -z ${CUDAIPC_SANITIZE:-} ]] || die "a sanitizer build cannot be bundled"
  # The system's GStreamer cannot be moved to another machine; conda-forge's can.
  [[ -n ${CUDAIPC_ENV:-} ]] || CUDAIPC_GSTREAMER=${CUDAIPC_GSTREAMER:-$newest_gstreamer}
  build_targets
  make_slim_ffmpeg
  (compile_slim)
  build_step python3 "$root/scripts/bundle.py" "$prefix" "$build" "$root/bundle" \
    --decode-build "$build-slim" --ffmpeg "$slim_ffmpeg"
}
