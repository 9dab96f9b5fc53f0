lib_sources += files(
  'batch.cpp',
  'batch_maker.cpp',
  'batch_reader.cpp',
  'batch_sources.cpp',
)
