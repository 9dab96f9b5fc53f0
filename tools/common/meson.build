tools_common_dep = declare_dependency(
  link_with: static_library(
    'tools-common',
    'child.cpp',
    'terminal.cpp',
    include_directories: '..',
    dependencies: cudaipc_internal_dep,
  ),
  include_directories: '..',
  dependencies: cudaipc_internal_dep,
)
