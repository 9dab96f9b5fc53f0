# These need no GStreamer, and have unit tests.
sink_logic_sources = files('frame_schedule.cpp')
plugin_sources += sink_logic_sources
plugin_sources += files(
  'buffer_copier.cpp',
  'error_watch.cpp',
  'pacer.cpp',
  'sink.cpp',
  'sink_pool.cpp',
  'sink_stream.cpp',
)
