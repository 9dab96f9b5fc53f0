# These need no GStreamer, and have unit tests.
source_logic_sources = files('timestamp_mapper.cpp')
plugin_sources += source_logic_sources
plugin_sources += files(
  'frame_buffers.cpp',
  'src.cpp',
  'src_stream.cpp',
  'uri.cpp',
)
