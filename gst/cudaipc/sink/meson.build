plugin_sources += files(
  'buffer_copier.cpp',
  'error_watch.cpp',
  'pacer.cpp',
  'sink.cpp',
  'sink_pool.cpp',
  'sink_stream.cpp',
)
