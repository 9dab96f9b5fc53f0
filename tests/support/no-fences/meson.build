# The library with fences that never wait, to show that the fence tests can fail.
shared_library(
  'cudaipc',
  'fence.cpp',
  objects: libcudaipc.extract_objects(lib_sources),
  include_directories: lib_includes,
  dependencies: lib_deps,
  link_args: lib_link_args,
  soversion: 1,
)
