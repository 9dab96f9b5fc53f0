# shellcheck shell=bash disable=SC2154  # ./run sets root.
# The tools that build for any Linux with glibc 2.28 or later, and the FFmpeg that they build.

slim_ffmpeg=$root/.build/ffmpeg-slim

# It changes the environment, so call it in a subshell.
use_portable_tools() {
  portable=$(environment_prefix portable)
  make_environment "$portable" "$(<"$root/scripts/portable-environment.yml")" "The portable compiler"
  # Another environment's flags and libraries would tie the result to that environment.
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH LIBRARY_PATH
  prepend PATH "$portable/bin"
  export CONDA_PREFIX=$portable PKG_CONFIG_PATH=$portable/lib/pkgconfig:$portable/share/pkgconfig
  export CC='ccache x86_64-conda-linux-gnu-gcc' CXX='ccache x86_64-conda-linux-gnu-g++'
  # pip builds in a new folder each time, with a new copy of the compiler.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=content
}

make_slim_ffmpeg() (
  use_portable_tools
  "$root/scripts/slim-ffmpeg.sh" "$slim_ffmpeg"
)
