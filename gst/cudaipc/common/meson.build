plugin_sources += files(
  'clock_map.cpp',
  'enums.cpp',
  'formats.cpp',
  'report.cpp',
  'stats.cpp',
)
