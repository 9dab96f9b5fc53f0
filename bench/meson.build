# Never installed: ./run bench drives it.
bench_deps = [
  cuda_header_dep,
  dependency('threads'),
  dependency('dl'),
  dependency('nlohmann_json', include_type: 'system', required: get_option('tools')),
]
foreach name : ['gstreamer-1.0', 'gstreamer-video-1.0', 'gstreamer-cuda-1.0']
  bench_deps += dependency(name, version: '>= 1.24', include_type: 'system', required: get_option('plugin'))
endforeach
foreach dep : bench_deps
  if not dep.found()
    subdir_done()
  endif
endforeach

executable(
  'bench-worker',
  'worker/floor.cpp',
  'worker/main.cpp',
  'worker/meters.cpp',
  'worker/pipeline.cpp',
  'worker/pixels.cpp',
  cpp_args: ['-DGST_USE_UNSTABLE_API'],
  include_directories: include_directories('../gst'),
  dependencies: bench_deps,
)

executable(
  'bench-draw',
  'draw/main.cpp',
  dependencies: [cudaipc_internal_dep, dependency('nlohmann_json', include_type: 'system')],
)

# The floor of the video rows. It loads the driver's libraries when it runs.
bench_nvcodec_dep = dependency('ffnvcodec', version: '>= 12.0', include_type: 'system', required: false)
if bench_nvcodec_dep.found()
  executable(
    'bench-nvdec',
    'nvdec/decoder.cpp',
    'nvdec/main.cpp',
    dependencies: [
      bench_nvcodec_dep,
      dependency('threads'),
      dependency('dl'),
      dependency('nlohmann_json', include_type: 'system'),
    ],
  )
endif
