if doctest_dep.found()
  test(
    'library',
    executable(
      'unit-tests',
      'base/error.cpp',
      'base/log.cpp',
      'base/work_queue.cpp',
      'batch/alignment.cpp',
      'decode/frame_order.cpp',
      'decode/nal_units.cpp',
      'format/meta_codecs.cpp',
      'format/stream_format.cpp',
      'format/video_format.cpp',
      'frame/frame_source.cpp',
      'main.cpp',
      'memory/slot_pool.cpp',
      'serve/frame_cache.cpp',
      'session/activity_meter.cpp',
      'session/loan_ledger.cpp',
      'session/producer_parts.cpp',
      'session/rate_limit.cpp',
      'session/store_identity.cpp',
      'transport/shared_queue.cpp',
      'wire/messages.cpp',
      bitstream_sources,
      include_directories: ['.', decode_includes],
      dependencies: [cudaipc_objects_dep, doctest_dep],
      override_options: ['optimization=0'],
    ),
    env: {'CUDAIPC_WIRE_REFERENCES': meson.current_source_dir() / '../compat/references/wire-v1.txt'},
    timeout: 180,
  )
  # It is a program of its own because it links FFmpeg, which the bundle leaves out.
  if has_decode
    test(
      'video',
      executable(
        'video-tests',
        'main.cpp',
        'video/video_source.cpp',
        include_directories: ['.', decode_includes],
        link_with: decode_objects,
        dependencies: [cudaipc_objects_dep, doctest_dep],
        override_options: ['optimization=0'],
      ),
    )
  endif
  subdir('gst')
endif
