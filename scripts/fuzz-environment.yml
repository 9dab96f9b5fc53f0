# A clang that knows C++20, with libFuzzer.
name: gst-cudaipc-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=23
  - compiler-rt=23
