lib_sources += files(
  'batch_decoder.cpp',
  'batch_job.cpp',
  'decoding.cpp',
  'track_cache.cpp',
  'video.cpp',
  'video_options.cpp',
  'video_reader.cpp',
  'video_source.cpp',
)
