lib_sources += files(
  'driver.cpp',
  'fence_queue.cpp',
  'gpu.cpp',
  'pending_work.cpp',
)
