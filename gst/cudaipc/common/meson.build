plugin_logging_sources = files('logging.cpp')
plugin_sources += plugin_logging_sources
plugin_sources += files(
  'clock_map.cpp',
  'enums.cpp',
  'formats.cpp',
  'report.cpp',
  'stats.cpp',
  'topology.cpp',
)
