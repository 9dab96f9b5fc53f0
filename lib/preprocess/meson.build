highway_dep = dependency(
  'libhwy',
  version: '>= 1.0.5',
  include_type: 'system',
  not_found_message: 'Install Highway: libhwy-dev on Debian and Ubuntu, libhwy from conda-forge.',
)

vector_sources = files('cpu_lines.cpp')
lib_sources += files(
  'cpu_transform.cpp',
  'demosaic.cpp',
  'gpu_transform.cpp',
  'options.cpp',
  'placement.cpp',
  'plan.cpp',
  'source.cpp',
  'tiling.cpp',
)
