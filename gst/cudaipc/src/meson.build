plugin_sources += files(
  'frame_buffers.cpp',
  'src.cpp',
  'src_stream.cpp',
  'uri.cpp',
)
