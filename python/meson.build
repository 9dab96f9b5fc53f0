# The build folder python/ holds an importable package.
wanted = get_option('python').disable_auto_if(meson.is_subproject())
python = import('python').find_installation(pure: false, required: wanted)
if not python.found()
  subdir_done()
endif
python_dep = python.dependency(required: wanted)

# nanobind comes as sources, in a Python package.
nanobind = run_command(python, '-m', 'nanobind', '--include_dir', check: false)
wanted = wanted.require(nanobind.returncode() == 0, error_message: 'install nanobind for this Python')
if not (python_dep.found() and wanted.allowed())
  subdir_done()
endif
nanobind_dir = fs.parent(nanobind.stdout().strip())
nanobind_sources = [nanobind_dir / 'src/nb_combined.cpp']
# Where this header has no include guard, as in Debian 13's 2.5, the parts compile only one by one.
nanobind_header = nanobind_dir / 'src/nb_ft.h'
if fs.exists(nanobind_header) and not fs.read(nanobind_header).contains('#pragma once')
  nanobind_lines = fs.read(nanobind_sources[0]).split('\n')
  nanobind_sources = []
  foreach line : nanobind_lines
    if line.startswith('#') and line.endswith('.cpp"')
      nanobind_sources += nanobind_dir / 'src' / line.split('"')[1]
    endif
  endforeach
endif
nanobind_args = [
  '-isystem' + nanobind_dir / 'include',
  '-isystem' + nanobind_dir / 'ext/robin_map/include',
  '-DNB_COMPACT_ASSERTIONS',
]
# One wheel then serves Python 3.12 and every later one.
limited_api = ''
if get_option('wheel') and get_option('python.allow_limited_api')
  limited_api = '3.12'
  nanobind_args += '-DPy_LIMITED_API=0x030c0000'
endif
nanobind_dep = declare_dependency(
  compile_args: nanobind_args,
  dependencies: python_dep.as_system(),
  link_with: static_library(
    'nanobind',
    nanobind_sources,
    cpp_args: nanobind_args + ['-fno-strict-aliasing', '-w', '-g0'],
    dependencies: python_dep.as_system(),
    gnu_symbol_visibility: 'hidden',
  ),
)

native_sources = files(
  'native/arrays.cpp',
  'native/calls.cpp',
  'native/discovery.cpp',
  'native/dlpack.cpp',
  'native/history.cpp',
  'native/live_batcher.cpp',
  'native/log.cpp',
  'native/module.cpp',
  'native/outgoing_metas.cpp',
  'native/received_metas.cpp',
  'native/server.cpp',
  'native/transform.cpp',
  'native/video.cpp',
)

# The extension does not use libcudaipc.so.1, because a plugin of version 1.0 needs its own library
# under that name, and a process has only one.
cudaipc_shared_dep = cudaipc_dep
cudaipc_dep = cudaipc_embedded_dep
subdir('cudaipc')
cudaipc_dep = cudaipc_shared_dep
