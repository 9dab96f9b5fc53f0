lib_sources += files(
  'frame.cpp',
  'frame_source.cpp',
  'published_frame.cpp',
)
