lib_sources += files(
  'batch.cpp',
  'batch_decoder.cpp',
  'boundary.cpp',
  'discovery.cpp',
  'frame.cpp',
  'live_batcher.cpp',
  'log.cpp',
  'metas.cpp',
  'publisher.cpp',
  'server.cpp',
  'store.cpp',
  'stream_description.cpp',
  'subscriber.cpp',
  'transform.cpp',
  'video.cpp',
)
configure_file(
  output: 'version.h',
  configuration: {'CUDAIPC_VERSION': '"@0@"'.format(meson.project_version())},
)
