# shellcheck shell=bash disable=SC2154  # Variables are shared with ./run and setup.sh.
# ./run check-compat: builds the release from git, and runs the tests marked `released`.

# Version 1.0.0.
released_commit=3229cb7

extract_release() {
  [[ -e $1/.commit && $(<"$1/.commit") == "$released_commit" ]] && return
  git -C "$root" cat-file -e "$released_commit^{commit}" 2>/dev/null ||
    die "check-compat builds the release, commit $released_commit, which is not in this checkout's" \
      "history: use a full clone, or run git fetch --unshallow"
  rm -rf "$1"
  mkdir -p "$1"
  git -C "$root" archive "$released_commit" | tar -x -C "$1"
  echo "$released_commit" >"$1/.commit"
}

# The release's own ./run builds it, in this environment, and only what the tests use. Its speed
# does not matter, so it is not optimised.
compile_release() {
  local suffix package
  extract_release "$1"
  cd "$1" || exit
  suffix=$(python3 -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
  package=(python/cudaipc/*.py "python/cudaipc/_native$suffix")
  CUDAIPC_GSTREAMER='' CUDAIPC_ENV=$prefix CUDAIPC_MESON_OPTIONS='-Ddebug=false -Doptimization=0' \
    ./run build gst/cudaipc/libgstcudaipc.so tools/cudaipc/cudaipc "${package[@]}" \
    tests/capi/{c-peer,cpp-checks,stream-checks}
}

build_release() (
  choose_build
  build_step compile_release "$1"
)

check_compat() {
  [[ -z ${CUDAIPC_SANITIZE:-} ]] || die "the release has no sanitizer build: unset CUDAIPC_SANITIZE"
  local release=$root/.build/released
  build_release "$release"
  prepare_tests
  export CUDAIPC_RELEASED_BUILD=$release/.build/$name
  cd "$root" || exit
  exec python3 -m pytest -n auto --dist worksteal -o testpaths=tests/compat -m released "$@"
}
