capi_sources = files(
  'batch.cpp',
  'batch_reader.cpp',
  'boundary.cpp',
  'frame.cpp',
  'kernels.cpp',
  'pending_work.cpp',
  'pixel_copier.cpp',
  'private_memory.cpp',
  'publisher.cpp',
  'store.cpp',
  'subscriber.cpp',
)
configure_file(
  output: 'version.h',
  configuration: {'CUDAIPC_VERSION': '"@0@"'.format(meson.project_version())},
)
