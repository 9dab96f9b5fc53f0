project(
  'gst-cudaipc',
  ['c', 'cpp'],
  version: '1.0.0',
  license: 'LGPL-2.1-or-later',
  meson_version: '>= 1.1',
  default_options: [
    'c_std=c11',
    'cpp_std=c++20',
    'warning_level=2',
    'werror=true',
    'buildtype=debugoptimized',
  ],
)

cpp = meson.get_compiler('cpp')

subdir('lib')
subdir('gst')

subdir('python')

if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
endif

if get_option('tools').allowed()
  subdir('tools')
endif

if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tests')
endif
