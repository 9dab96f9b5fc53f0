lib_sources += files(
  'framing.cpp',
  'greeting.cpp',
  'native.cpp',
  'stock.cpp',
  'stream.cpp',
)
