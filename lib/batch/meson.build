lib_sources += files(
  'alignment.cpp',
  'batch.cpp',
  'batch_maker.cpp',
  'batch_memory.cpp',
  'batch_reader.cpp',
  'batch_sources.cpp',
  'live_camera.cpp',
  'live_cameras.cpp',
  'store_batch.cpp',
  'transform.cpp',
)
