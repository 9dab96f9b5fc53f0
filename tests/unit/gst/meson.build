if gst_found
  test(
    'plugin logic',
    executable(
      'plugin-unit-tests',
      'frame_schedule.cpp',
      'logging.cpp',
      'main.cpp',
      'meta_trees.cpp',
      'producer_clock.cpp',
      'timestamp_mapper.cpp',
      objects: gst_plugin.extract_objects(
        plugin_logging_sources,
        plugin_meta_sources,
        sink_logic_sources,
        source_logic_sources,
      ),
      include_directories: include_directories('..', '../../../gst'),
      dependencies: [cudaipc_internal_dep, doctest_dep, gst_deps],
      build_rpath: ':'.join(gst_run_path),
      override_options: ['optimization=0'],
    ),
    env: {'GST_REGISTRY_DISABLE': 'yes', 'GST_TRACERS': '', 'GST_DEBUG': '0', 'CUDAIPC_LOG': 'off'},
  )
endif
