lib_sources += files(
  'meta_records.cpp',
  'stream_format.cpp',
  'structure_text.cpp',
  'tensor_format.cpp',
  'video_format.cpp',
)
