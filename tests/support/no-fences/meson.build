# The engine with fences that never wait, to show that the fence tests can fail. It has the engine's
# soname, so when it is preloaded, the real one is never loaded.
shared_library(
  'cudaipc',
  'fence.cpp',
  objects: engine_objects.extract_objects(engine_sources),
  link_whole: vector_objects,
  include_directories: lib_includes,
  dependencies: lib_deps,
  link_args: engine_link_args + ['-Wl,-soname,lib@0@.so'.format(engine_name)],
  link_depends: engine_symbols,
  soversion: 1,
)
