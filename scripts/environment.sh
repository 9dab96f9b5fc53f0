# shellcheck shell=bash disable=SC2154,SC2034  # Variables are shared with ./run and setup.sh.
# Finds or makes the place that GStreamer and the build tools come from.

newest_gstreamer=1.28

# Prints the first thing that the system lacks, or nothing.
missing_from_system() {
  local name
  for name in pkg-config meson ninja python3 ffmpeg gst-launch-1.0 gst-inspect-1.0; do
    command -v "$name" >/dev/null || { echo "$name" && return; }
  done
  for name in gstreamer-{,video-,app-,cuda-}'1.0 >= 1.24' gl libhwy CLI11 nlohmann_json libpng \
    lib{avformat,avcodec,swscale} ffnvcodec; do
    pkg-config --exists "$name" || { echo "$name" && return; }
  done
  pkg-config --exists doctest || [[ -e /usr/include/doctest/doctest.h ]] || { echo doctest && return; }
  for name in videotestsrc videoconvert decodebin pngenc qtdemux h264parse; do
    gst-inspect-1.0 --exists "$name" || { echo "the $name element" && return; }
  done
  for name in nanobind numpy PIL pytest pytest_timeout xdist; do
    python3 -c "import $name" 2>/dev/null || { echo "Python's $name" && return; }
  done
  for name in "${CUDA_HOME:-/usr/local/cuda}" /usr/local/cuda /opt/cuda /usr; do
    [[ ! -e $name/include/cuda.h ]] || return 0
  done
  echo cuda.h
}

find_conda() {
  local name
  for name in micromamba "${MAMBA_EXE:-mamba}" mamba "${CONDA_EXE:-conda}" conda; do
    command -v "$name" && return
  done
  say "${1:-Some tools} must be installed, and there is no micromamba, mamba or conda to do it."
  say "Install micromamba (https://mamba.readthedocs.io) and run this again; it needs no root."
  die "Or install your distribution's packages: see docs/contribute/building.md."
}

# Prints the prefix of the environment called $1.
environment_prefix() {
  local folder=$root/.env
  # Conda's pkg-config files and scripts break in a path with spaces and the like.
  if [[ $root == *[^A-Za-z0-9_./+-]* ]]; then
    folder=${XDG_CACHE_HOME:-$HOME/.cache}/gst-cudaipc/$(printf %s "$root" | sha256sum | cut -c-12)
    mkdir -p "$folder"
    [[ -e $root/.env ]] || ln -sfn "$folder" "$root/.env"
  fi
  mkdir -p "$folder"
  echo "$folder/$1"
}

# make_environment PREFIX SPECIFICATION [WHAT_IS_MISSING]: does nothing if it is up to date.
make_environment() (
  local prefix=$1 specification=$2 conda
  exec 9>"$prefix.lock"
  flock 9
  [[ -e $prefix/.complete && $(<"$prefix.yml") == "$specification" ]] && return
  conda=$(find_conda "${3:-}") || exit
  say "installing packages from conda-forge into $prefix (once; this takes a minute or two)"
  rm -rf "$prefix"
  printf '%s\n' "$specification" >"$prefix.yml"
  "$conda" env create --yes --quiet --prefix "$prefix" --file "$prefix.yml" </dev/null >&2 ||
    die "the packages could not be installed; check the network and run this again"
  touch "$prefix/.complete"
)

# Sets `name`, which tells builds apart, and `prefix`, which is empty for the system.
choose_environment() {
  local version=${CUDAIPC_GSTREAMER:-} missing='' specification
  if [[ -n ${CUDAIPC_ENV:-} ]]; then
    [[ -z $version ]] || die "set CUDAIPC_ENV or CUDAIPC_GSTREAMER, not both"
    [[ -x $CUDAIPC_ENV/bin/gst-launch-1.0 ]] ||
      die "CUDAIPC_ENV must name a conda environment with GStreamer; $CUDAIPC_ENV is not one"
    prefix=$(realpath "$CUDAIPC_ENV")
    name=${prefix##*/}
    return
  fi
  # The system is examined only until there is a build, which keeps ./run exec quick.
  if [[ -z $version && ! -d $root/.build/$newest_gstreamer ]]; then
    [[ -e $root/.build/system/build.ninja ]] || missing=$(missing_from_system)
    [[ -n $missing ]] || { name=system prefix='' && return; }
  fi
  name=${version:-$newest_gstreamer}
  [[ $name == 1.2[468] ]] || die "CUDAIPC_GSTREAMER must be 1.24, 1.26 or 1.28"
  prefix=$(environment_prefix "$name")
  specification=$(<"$root/environment.yml")
  make_environment "$prefix" "${specification//=$newest_gstreamer/=$name}" "$missing"
}

use_environment() {
  choose_environment
  [[ -n $prefix ]] || return 0
  export CONDA_PREFIX=$prefix
  prepend PATH "$prefix/bin"
  prepend PKG_CONFIG_PATH "$prefix/lib/pkgconfig:$prefix/share/pkgconfig"
}

# PyTorch is large and only a few tests need it, so it is added to our own environments late.
add_pytorch() (
  [[ -n $prefix && -z ${CUDAIPC_ENV:-} && ! -e $prefix/.pytorch ]] || return 0
  exec 9>"$prefix.lock"
  flock 9
  say "adding PyTorch for the CPU to $prefix"
  # Unless GStreamer is named again, the solver is free to move it to another version.
  if "$(find_conda PyTorch)" install --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge 'pytorch=*=cpu_generic*' \
    {gstreamer,gst-plugins-good}="$name" </dev/null >&2; then
    touch "$prefix/.pytorch"
    # Transform is compared with OpenCV, whose own wheel brings far less than conda-forge's package.
    python3 -m pip install --quiet --no-deps --root-user-action ignore opencv-python-headless >&2 ||
      say "OpenCV could not be installed, so its tests will be skipped"
  else
    say "PyTorch could not be installed, so its tests will be skipped"
  fi
)

# The same goes for Ray.
add_ray() (
  [[ -n $prefix && -z ${CUDAIPC_ENV:-} && ! -e $prefix/.ray ]] || return 0
  exec 9>"$prefix.lock"
  flock 9
  say "adding Ray to $prefix"
  if python3 -m pip install --quiet --root-user-action ignore 'ray[data]==2.61.*' >&2; then
    touch "$prefix/.ray"
  else
    say "Ray could not be installed, so its tests will be skipped"
  fi
)
