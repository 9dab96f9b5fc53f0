demo = executable(
  'cudaipc-demo',
  'main.cpp',
  'model_input.cpp',
  'pipeline.cpp',
  'reference.cpp',
  'roles.cpp',
  include_directories: '../../gst',
  dependencies: [tools_common_dep, gst_deps],
)

# The decoder is loaded at run time, so nothing else would have it built for `./run demo VIDEO`.
alias_target('demo-with-decoder', demo, decode_libraries)
