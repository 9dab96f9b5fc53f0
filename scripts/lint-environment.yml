# The linters, pinned because their verdicts change between releases.
name: gst-cudaipc-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22  # for the compiler's own headers, which clang-tools lacks
  - clang-format=22.1
  - clang-tools=22.1
  - cuda-nvrtc=12.0.76  # makes the kernels' PTX, which needs a driver as new as it is
  - mypy=1.20
  - ruff=0.16
  - shellcheck
