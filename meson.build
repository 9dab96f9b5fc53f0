project(
  'gst-cudaipc',
  ['c', 'cpp'],
  version: '1.1.0',
  license: 'LGPL-2.1-or-later',
  meson_version: '>= 1.3',
  default_options: [
    'c_std=c11',
    'cpp_std=c++20',
    'warning_level=2',
    'buildtype=debugoptimized',
  ],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')

# Installed files name the folders of the libraries that they need, unless those are the system's.
library_folder = get_option('prefix') / get_option('libdir')
library_run_path = get_option('prefix') == '/usr' ? [] : [library_folder]

subdir('decode')
subdir('lib')
subdir('gst')

subdir('python')

if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
endif

if get_option('tools').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tools')
  if not get_option('wheel')
    subdir('bench')
  endif
endif

if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tests')
endif
