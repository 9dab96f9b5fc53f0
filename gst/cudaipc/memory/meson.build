plugin_sources += files(
  'device.cpp',
  'device_memory.cpp',
  'host_memory.cpp',
)
