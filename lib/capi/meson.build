lib_sources += files(
  'batch.cpp',
  'boundary.cpp',
  'frame.cpp',
  'log.cpp',
  'metas.cpp',
  'publisher.cpp',
  'store.cpp',
  'subscriber.cpp',
)
configure_file(
  output: 'version.h',
  configuration: {'CUDAIPC_VERSION': '"@0@"'.format(meson.project_version())},
)
