lib_sources += files(
  'error.cpp',
  'event_loop.cpp',
  'fd.cpp',
  'log.cpp',
  'process.cpp',
  'shared_memory.cpp',
  'time.cpp',
  'work_queue.cpp',
)
