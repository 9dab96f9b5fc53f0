tools_deps = [cudaipc_internal_dep]
foreach name : ['gstreamer-1.0', 'gstreamer-video-1.0']
  tools_deps += dependency(name, version: '>= 1.24', include_type: 'system')
endforeach

tools_common_dep = declare_dependency(
  link_with: static_library(
    'tools-common',
    'child.cpp',
    'pipeline.cpp',
    'terminal.cpp',
    include_directories: '..',
    dependencies: tools_deps,
  ),
  include_directories: '..',
  dependencies: tools_deps,
)
