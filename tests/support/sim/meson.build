# Never installed, and found only through LD_LIBRARY_PATH: see README.md.
sim_exports = meson.current_source_dir() / 'exports.map'
# These run a thread at a time, which is too slow unless optimised.
sim_kernels = static_library(
  'kernels',
  'kernels.cpp',
  include_directories: lib_includes,
  dependencies: cuda_header_dep,
  cpp_args: ['-Wno-unknown-pragmas', '-fno-sanitize=all'],
  override_options: ['optimization=1'],
)
sim_driver = shared_library(
  'cuda',
  'address_space.cpp',
  'allocation.cpp',
  'backing.cpp',
  'call.cpp',
  'context.cpp',
  'context_api.cpp',
  'copy.cpp',
  'device.cpp',
  'errors.cpp',
  'fill.cpp',
  'kernel_memory.cpp',
  'launch.cpp',
  'legacy.cpp',
  'queue.cpp',
  'settings.cpp',
  'stream.cpp',
  'surface.cpp',
  'unsupported.c',
  'vmm.cpp',
  link_with: sim_kernels,
  soversion: '1',
  dependencies: [cuda_header_dep, dependency('threads')],
  # Stream workers may outlive the dlclose() of the driver.
  link_args: ['-Wl,--version-script=' + sim_exports, '-Wl,-z,nodelete'],
  link_depends: 'exports.map',
)
sim_nvcuvid = shared_library('nvcuvid', 'nvcuvid.c', soversion: '1')
sim_nvrtc = shared_library('nvrtc', 'nvrtc.c')

if doctest_dep.found()
  test(
    'simulated driver',
    executable(
      'sim-self-test',
      'self_test.cpp',
      link_with: sim_driver,
      dependencies: [cuda_header_dep, doctest_dep, dependency('threads')],
      override_options: ['optimization=0'],
    ),
  )
endif
