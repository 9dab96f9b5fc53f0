fuzzing = '-fsanitize=fuzzer-no-link' in get_option('cpp_args')
fuzz_targets = static_library(
  'fuzz-targets',
  'consumer_scene.cpp',
  'decoders.cpp',
  'producer_scene.cpp',
  'session.cpp',
  'text.cpp',
  'video.cpp',
  bitstream_sources,
  objects: gst_plugin.extract_objects(plugin_meta_sources),
  include_directories: [include_directories('../../gst'), decode_includes],
  dependencies: [cudaipc_internal_dep, gst_deps],
  # A replay is over in moments, and so should its build be.
  override_options: fuzzing ? [] : ['optimization=0'],
)

if fuzzing
  foreach target : ['native', 'stock', 'text', 'session', 'video']
    executable(
      'fuzz-' + target,
      'entry.cpp',
      cpp_args: '-DFUZZ_TARGET=' + target,
      link_args: '-fsanitize=fuzzer',
      link_with: [fuzz_targets, sim_driver],
      dependencies: cudaipc_internal_dep,
    )
  endforeach
else
  test(
    'fuzz corpus',
    executable(
      'fuzz-replay',
      'replay.cpp',
      link_with: [fuzz_targets, sim_driver],
      dependencies: cudaipc_internal_dep,
      override_options: ['optimization=0'],
    ),
    args: meson.current_source_dir() / 'corpus',
    timeout: 120,
  )
endif
