# These need no GStreamer, and have unit tests.
source_logic_sources = files('producer_clock.cpp', 'timestamp_mapper.cpp')
plugin_sources += source_logic_sources
plugin_sources += files(
  'autoplugger.cpp',
  'device_provider.cpp',
  'eos_request.cpp',
  'frame_buffers.cpp',
  'push_tracker.cpp',
  'src.cpp',
  'src_stream.cpp',
  'uri.cpp',
)
