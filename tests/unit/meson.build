if doctest_dep.found()
  decode_tests = bitstream_sources
  decode_tests_dep = []
  if has_decode
    decode_tests = files('video/video_source.cpp')
    decode_tests_dep = declare_dependency(link_with: decode_objects)
  endif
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
      'session/loan_ledger.cpp',
      'session/producer_parts.cpp',
      'session/rate_limit.cpp',
      'session/store_identity.cpp',
      'transport/shared_queue.cpp',
      'wire/messages.cpp',
      decode_tests,
      include_directories: ['.', decode_includes],
      dependencies: [decode_tests_dep, cudaipc_objects_dep, doctest_dep],
      override_options: ['optimization=0'],
    ),
    env: {'CUDAIPC_WIRE_REFERENCES': meson.current_source_dir() / '../compat/references/wire-v1.txt'},
    timeout: 180,
  )
  subdir('gst')
endif
