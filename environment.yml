# What ./run installs when the system lacks it. The compiler is the system's.
# ./run replaces the GStreamer version here with CUDAIPC_GSTREAMER, when that is set.
name: gst-cudaipc
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gstreamer=1.28
  - gst-plugins-base
  - gst-plugins-good=1.28  # Otherwise a newer FFmpeg makes the solver take one from 2019.
  - gst-plugins-bad
  - gst-libav  # decodes H.264 and H.265 where there is no NVDEC
  # What the headers and pkg-config files of GStreamer's CUDA library need
  - cuda-cudart-dev_linux-64
  - expat
  - libegl-devel
  - libgl-devel
  - xorg-xorgproto
  - zlib
  # Building
  - ccache
  - meson
  - ninja
  - pkg-config
  # The library's vector code
  - libhwy
  # Reading video files
  - ffmpeg
  - ffnvcodec-headers
  # The cudaipc command
  - cli11
  - libpng
  - nlohmann_json
  # The Python package
  - python=3.12
  - meson-python
  - nanobind
  - numpy
  - patchelf
  - pip
  # Tests; ./run test adds PyTorch
  - doctest
  - pillow
  - pytest
  - pytest-timeout
  - pytest-xdist
