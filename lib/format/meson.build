lib_sources += files(
  'analytics_metas.cpp',
  'builtin_metas.cpp',
  'meta_binary.cpp',
  'meta_fields.cpp',
  'meta_list.cpp',
  'meta_records.cpp',
  'meta_rules.cpp',
  'stream_format.cpp',
  'structure_text.cpp',
  'structure_writer.cpp',
  'tensor_format.cpp',
  'video_format.cpp',
)
