# The tools that build for glibc 2.28 and later: the slim FFmpeg, and the wheels.
name: gst-cudaipc-portable
channels:
  - conda-forge
  - nodefaults
dependencies:
  # With a later compiler, <iostream> would link a second copy of the standard streams.
  - gxx_linux-64=12
  - sysroot_linux-64=2.28
  - ccache
  - make
  - meson
  - nasm
  - ninja
  - pkg-config
  # What the libraries and the command are built from
  - cli11
  - cuda-cudart-dev_linux-64
  - ffnvcodec-headers
  - libhwy
  - libpng
  - nlohmann_json
  - zlib
  # Making and checking a wheel
  - auditwheel
  - nanobind  # for its licence
  - patchelf
  - python=3.12
  - wheel
