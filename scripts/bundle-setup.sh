# shellcheck shell=bash disable=SC2154  # ./run sets root.
# A bundle's setup.sh: everything is built already, and Python is the host's.

build=$root/build

# cudaconvert compiles its kernels with NVRTC, which GStreamer looks for by its unversioned name.
# A link on the search path, unlike GST_CUDA_NVRTC_LIBNAME, lets the simulated driver hide it.
use_nvrtc() {
  local library
  for library in "${CUDA_HOME:-/usr/local/cuda}"/{lib64,lib}/libnvrtc.so*; do
    [[ -e $library ]] || continue
    mkdir -p "$scratch/nvrtc"
    [[ -e $scratch/nvrtc/libnvrtc.so ]] || ln -sfn "$library" "$scratch/nvrtc/libnvrtc.so"
    export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$scratch/nvrtc:${library%/*}
    return
  done
}

prepare() {
  local runtime=$root/runtime scratch=$root/.cache
  mkdir -p "$scratch" 2>/dev/null || scratch=${XDG_CACHE_HOME:-$HOME/.cache}/gst-cudaipc/bundle
  mkdir -p "$scratch"
  prepend PATH "$runtime/bin"
  prepend LD_LIBRARY_PATH "$runtime/lib"
  export GST_PLUGIN_SYSTEM_PATH=$runtime/lib/gstreamer-1.0 GST_PLUGIN_SCANNER=$runtime/bin/gst-plugin-scanner
  use_nvrtc
  use_build
  export GST_REGISTRY=$scratch/registry.bin
}

prepare_tests() { prepare; }
run_unit_tests() { bash "$build/unit-tests.sh"; }

needs_checkout() { die "$command needs a checkout; a bundle only runs what is built"; }
build_targets() { needs_checkout; }
fuzz() { needs_checkout; }
kernels() { needs_checkout; }
lint() { needs_checkout; }
bundle() { needs_checkout; }
make_wheels() { needs_checkout; }
check_compat() { needs_checkout; }
check_install() { needs_checkout; }
