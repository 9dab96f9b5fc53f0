# Never installed: see README.md.
kit_deps = [cuda_header_dep, dependency('threads'), dependency('dl')]
kit_deps += gst_analytics_dep.partial_dependency(link_args: true)
foreach name : ['gstreamer-1.0', 'gstreamer-base-1.0', 'gstreamer-video-1.0', 'gstreamer-cuda-1.0']
  kit_deps += dependency(name, version: '>= 1.24', include_type: 'system')
endforeach

stamp_plugin = shared_module(
  'gststamp',
  'analytics.cpp',
  'gpu.cpp',
  'metas.cpp',
  'plugin.cpp',
  'stamp.cpp',
  'stampsink.cpp',
  'stampsrc.cpp',
  'verifier.cpp',
  cpp_args: ['-DGST_USE_UNSTABLE_API'],
  dependencies: kit_deps,
  gnu_symbol_visibility: 'hidden',
)

pipeline_driver = executable(
  'pipeline-driver',
  'driver.cpp',
  dependencies: [
    dependency('gstreamer-1.0', include_type: 'system'),
    dependency('nlohmann_json', include_type: 'system'),
  ],
  # It is not on any timed path, and the JSON library is slow to optimise.
  override_options: ['optimization=0'],
)
