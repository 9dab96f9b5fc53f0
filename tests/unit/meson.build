if doctest_dep.found()
  test(
    'library',
    executable(
      'unit-tests',
      'loans.cpp',
      'memory.cpp',
      'wire.cpp',
      dependencies: [cudaipc_internal_dep, doctest_dep],
      override_options: ['optimization=0'],
    ),
    env: {'CUDAIPC_WIRE_REFERENCES': meson.current_source_dir() / 'wire-v1.txt'},
    timeout: 180,
  )
  subdir('gst')
endif
