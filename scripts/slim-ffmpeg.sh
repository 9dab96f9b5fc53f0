#!/usr/bin/env bash
# slim-ffmpeg.sh PREFIX: builds the bundle's and the wheel's FFmpeg from the distribution's source.
#
# It is under the LGPL and only reads video, so it is a fraction of the size of a usual FFmpeg. Its
# libraries are static, so that they never meet another FFmpeg in the same process.
# The script needs Debian or Ubuntu, but not root, and the tools of portable.sh.
set -euo pipefail

die() { printf 'slim-ffmpeg: %s\n' "$*" >&2 && exit 1; }

check_tools() {
  local tool
  for tool in apt-get dpkg-source; do
    command -v "$tool" >/dev/null ||
      die "there is no $tool to get FFmpeg's source with: use Debian or Ubuntu, and apt install dpkg-dev"
  done
}

# Few systems list source packages, so apt gets a private copy of the system's list that does.
fetch_sources() {
  local list apt=(
    -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/apt/parts"
    -o "Dir::State::Lists=$work/apt/lists" -o "Dir::Cache=$work/apt/cache"
  )
  mkdir -p apt/parts apt/lists/partial apt/cache
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ ! -e $list ]] ||
      sed -E 's/^deb[[:space:]]/deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"apt/parts/${list##*/}"
  done
  # Another vendor's repository may have no sources. If it matters, the next command fails.
  apt-get "${apt[@]}" update || true
  apt-get "${apt[@]}" source --download-only ffmpeg dav1d
  dpkg-source --extract ffmpeg_*.dsc ffmpeg
  dpkg-source --extract dav1d_*.dsc dav1d
}

build_dav1d() {
  meson setup dav1d/build dav1d --prefix="$prefix" --libdir=lib --default-library=static \
    -Ddebug=false -Doptimization=2 -Db_ndebug=true -Denable_tools=false -Denable_tests=false
  ninja -C dav1d/build -j "$(nproc)" install
}

build_ffmpeg() {
  local IFS=,
  local decoders=(
    h264 hevc vp8 vp9 libdav1d mpeg1video mpeg2video mpeg4 msmpeg4v1 msmpeg4v2 msmpeg4v3 h263 h263p
    flv vp6f wmv1 wmv2 wmv3 vc1 theora mjpeg png apng gif prores dnxhd dvvideo ffv1 huffyuv ffvhuff
    utvideo qtrle msvideo1 msrle cinepak rawvideo v210
  )
  local parsers=(
    h264 hevc vp8 vp9 av1 mpegvideo mpeg4video h263 vc1 vp3 mjpeg png gif dnxhd
    aac ac3 mpegaudio
  )
  local demuxers=(
    mov matroska avi mpegts mpegps flv asf ogg nut mxf dv ivf yuv4mpegpipe
    h264 hevc m4v mpegvideo h263 vc1 obu av1 mjpeg gif apng image_jpeg_pipe image_png_pipe
  )
  local filters=(
    h264_mp4toannexb hevc_mp4toannexb vp9_superframe_split extract_extradata mpeg4_unpack_bframes
  )
  cd ffmpeg
  # --enable-small would slow the decoders. -O2 in place of -O3 saves space at almost no cost.
  PKG_CONFIG_PATH=$prefix/lib/pkgconfig:$PKG_CONFIG_PATH ./configure --prefix="$prefix" --cc="$CC" \
    --host-cc="$CC" --enable-pic --disable-debug --optflags=-O2 --pkg-config-flags=--static \
    --extra-cflags="$(pkg-config --cflags zlib)" --extra-ldflags="$(pkg-config --libs-only-L zlib)" \
    --disable-everything --disable-autodetect --disable-network --disable-programs --disable-doc \
    --disable-avdevice --disable-avfilter --disable-swresample \
    --enable-pthreads --enable-zlib --enable-libdav1d --enable-protocol=file \
    --enable-decoder="${decoders[*]}" --enable-parser="${parsers[*]}" \
    --enable-demuxer="${demuxers[*]}" --enable-bsf="${filters[*]}"
  make -j "$(nproc)" install-libs install-headers
}

# The LGPL asks that whoever gets the libraries can also get their source.
install_notices() {
  local package folder=$prefix/share/slim-ffmpeg
  mkdir -p "$folder"
  cp ffmpeg/COPYING.LGPLv2.1 "$folder/ffmpeg-license.txt"
  cp ffmpeg/LICENSE.md "$folder/ffmpeg-license-notes.md"
  cp dav1d/COPYING "$folder/dav1d-license.txt"
  {
    echo "Built by scripts/slim-ffmpeg.sh from these unchanged source packages of"
    sed -n 's/^PRETTY_NAME="\(.*\)"/\1:/p' /etc/os-release
    for package in ffmpeg dav1d; do
      echo "  apt-get source $package=$(dpkg-parsechangelog -l "$package/debian/changelog" -S Version)"
    done
  } >"$folder/sources.txt"
}

# Each step has a subshell of its own, which stops at the first error, and is silent unless it fails.
step() {
  set +e
  (set -e && cd "$work" && "$1") >"$work/log" 2>&1 </dev/null
  local status=$?
  set -e
  ((status == 0)) || { tail -n 40 "$work/log" >&2 && die "$1 failed"; }
}

(($# == 1)) || { echo "usage: slim-ffmpeg.sh PREFIX" >&2 && exit 2; }
mkdir -p -- "$1"
prefix=$(realpath -- "$1")
stamp=$prefix/share/slim-ffmpeg/recipe.sha256
recipe=$(declare -f build_dav1d build_ffmpeg install_notices | sha256sum)

exec 9<"$prefix"
flock 9
[[ ! -e $stamp || $(<"$stamp") != "$recipe" ]] || exit 0

check_tools
echo "slim-ffmpeg: building into $prefix, which takes a few minutes" >&2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -f "$stamp"
for name in fetch_sources build_dav1d build_ffmpeg install_notices; do
  step "$name"
done
echo "$recipe" >"$stamp"
