# Only the header is needed: the driver itself is loaded at run time.
fs = import('fs')
cuda_header_dirs = [get_option('cuda-include-dir')]
if cuda_header_dirs == ['']
  cuda_header_dirs = []
  cuda_target = 'targets' / host_machine.cpu_family().replace('aarch64', 'sbsa') + '-linux'
  foreach variable : ['CONDA_PREFIX', 'CUDA_HOME', 'CUDA_PATH']
    root = run_command('printenv', variable, check: false).stdout().strip()
    if root != ''
      cuda_header_dirs += [root / cuda_target / 'include', root / 'include']
    endif
  endforeach
  cuda_header_dirs += ['/usr/local/cuda/include', '/opt/cuda/include']
endif
cuda_header_args = []
foreach dir : cuda_header_dirs
  if cuda_header_args == [] and fs.exists(dir / 'cuda.h')
    cuda_header_args = ['-isystem' + dir]
  endif
endforeach
if not cpp.has_header('cuda.h', args: cuda_header_args)
  error(
    'cuda.h was not found. Install the CUDA headers (nvidia-cuda-dev, or cuda-cudart-dev from',
    'conda-forge) or name their folder with -Dcuda-include-dir=DIR.',
  )
endif
cuda_header_dep = declare_dependency(compile_args: cuda_header_args)

# Apart from the rest, so that a test can build the library without it.
fence_source = files('cuda/fence.cpp')
lib_sources = []
foreach folder : ['base', 'format', 'wire', 'transport', 'cuda', 'memory', 'frame', 'session', 'capi']
  subdir(folder)
endforeach

lib_includes = include_directories('.', 'include')
lib_deps = [cuda_header_dep, dependency('threads'), dependency('dl')]
lib_symbols = files('cudaipc.map')
lib_link_args = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'cudaipc.map',
  '-Wl,-Bsymbolic-functions',
  # Helper threads may still be running when the last user unloads the library.
  '-Wl,-z,nodelete',
]

libcudaipc = shared_library(
  'cudaipc',
  lib_sources + fence_source,
  include_directories: lib_includes,
  cpp_args: cpp.get_supported_arguments('-fno-semantic-interposition', '-fno-plt'),
  dependencies: lib_deps,
  link_args: lib_link_args,
  link_depends: lib_symbols,
  # A wheel holds no links, so the file itself must have the soname.
  soversion: '1',
  install: true,
)

# The C++ interface is for this project's own plugin and tools, and may change with any release.
cudaipc_internal_dep = declare_dependency(
  include_directories: lib_includes,
  link_with: libcudaipc,
  dependencies: [cuda_header_dep, dependency('threads')],
)

cudaipc_dep = declare_dependency(include_directories: 'include', link_with: libcudaipc)
meson.override_dependency('cudaipc', cudaipc_dep)
install_headers('include/cudaipc.h', 'include/cudaipc.hpp')
import('pkgconfig').generate(
  libcudaipc,
  description: 'Share video frames between processes, on the GPU or on the host',
  libraries: library_run_path == [] ? [] : ['-Wl,-rpath,${runpath}'],
  variables: {'runpath': '${libdir}'},
  uninstalled_variables: {'runpath': meson.current_build_dir()},
)
