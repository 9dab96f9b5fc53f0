# Only the header is needed: the driver itself is loaded at run time.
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

# Apart from the rest, so that a test can build the engine without it.
fence_source = files('cuda/fence.cpp')
lib_sources = []
foreach folder : ['base', 'format', 'wire', 'transport', 'cuda', 'memory', 'preprocess', 'draw', 'frame', 'session', 'batch', 'video', 'serve']
  subdir(folder)
endforeach
engine_sources = lib_sources
lib_sources = []
subdir('capi')
capi_sources = lib_sources

lib_includes = include_directories('.', 'include')
lib_deps = [cuda_header_dep, highway_dep, dependency('threads'), dependency('dl')]
lib_compile_settings = {
  'include_directories': lib_includes,
  'cpp_args': cpp.get_supported_arguments('-fno-semantic-interposition', '-fno-plt'),
  'gnu_symbol_visibility': 'inlineshidden',
  'dependencies': lib_deps,
  'pic': true,
}
# These names never change, so that a new hash below causes no compilation.
# Vector code that is not optimised is too slow even for the tests.
vector_objects = static_library(
  'vectors',
  vector_sources,
  override_options: ['optimization=2'],
  kwargs: lib_compile_settings,
)
engine_objects = static_library(
  'engine',
  engine_sources + fence_source,
  link_whole: vector_objects,
  kwargs: lib_compile_settings,
)
capi_objects = static_library('capi', capi_sources, kwargs: lib_compile_settings)

lib_link_args = [
  '-Wl,-Bsymbolic-functions',
  # Helper threads may still be running when the last user unloads the library.
  '-Wl,-z,nodelete',
]

# The engine is everything but the C API. Its C++ interface may change with any edit, so its soname
# and its symbols' version hold a hash of its sources. In one process, a plugin, a wheel and a C
# program from the same sources then share one engine, and those from other sources have their own.
hashed = run_command(
  find_program('../scripts/hash-sources.py'),
  meson.current_source_dir(),
  check: true,
).stdout().strip().split('\n')
source_hash = hashed[0]
foreach name : hashed
  if name != source_hash
    # Meson configures again when a file that it has read changes.
    fs.read(name)
  endif
endforeach
engine_name = 'cudaipc-engine-' + source_hash
engine_symbols = configure_file(
  input: 'engine.map.in',
  output: 'engine.map',
  configuration: {'SOURCE_HASH': source_hash},
)
engine_link_args = lib_link_args + ['-Wl,--version-script=' + meson.current_build_dir() / 'engine.map']
engine = shared_library(
  engine_name,
  link_whole: engine_objects,
  dependencies: lib_deps,
  link_args: engine_link_args,
  link_depends: engine_symbols,
  install: true,
)

# Only reading video files needs FFmpeg, so the engine loads this when a file is first opened.
decode_libraries = []
if has_decode
  decode_objects = static_library(
    'decode',
    decode_sources,
    kwargs: lib_compile_settings + {
      'include_directories': [lib_includes, decode_includes],
      'dependencies': [cuda_header_dep, decode_deps],
    },
  )
  decode_libraries += shared_library(
    'cudaipc-decode-' + source_hash,
    link_whole: decode_objects,
    link_with: engine,
    dependencies: [dependency('threads'), dependency('dl')],
    link_args: lib_link_args + ['-Wl,--version-script=' + decode_symbols],
    link_depends: decode_symbols,
    install: true,
    install_rpath: ':'.join(['$ORIGIN'] + ffmpeg_run_path),
  )
endif

libcudaipc = shared_library(
  'cudaipc',
  link_whole: capi_objects,
  # Meson writes this into cudaipc-uninstalled.pc.
  include_directories: 'include',
  link_with: engine,
  dependencies: lib_deps,
  link_args: lib_link_args + ['-Wl,--version-script=' + meson.current_source_dir() / 'cudaipc.map'],
  link_depends: 'cudaipc.map',
  soversion: '1',
  install: true,
  install_rpath: '$ORIGIN',
)

engine_user_link_args = ['-Wl,--version-script=' + meson.current_source_dir() / 'engine-user.map']

# The C++ interface, for this project's own plugin and tools.
cudaipc_internal_dep = declare_dependency(
  include_directories: lib_includes,
  link_with: engine,
  dependencies: [cuda_header_dep, dependency('threads')],
)

# A private copy of the C API, for what must not depend on which libcudaipc.so.1 a process has.
cudaipc_embedded_dep = declare_dependency(
  include_directories: 'include',
  link_with: [capi_objects, engine],
  link_args: engine_user_link_args,
)

# All of the library, hidden parts too, for tests.
cudaipc_objects_dep = declare_dependency(
  include_directories: lib_includes,
  link_with: [capi_objects, engine_objects],
  dependencies: lib_deps,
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
