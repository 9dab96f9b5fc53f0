plugin_sources = files('plugin.cpp')
foreach folder : ['common', 'memory', 'meta', 'sink', 'src', 'overlay']
  subdir(folder)
endforeach

gst_plugin = shared_module(
  'gstcudaipc',
  plugin_sources,
  include_directories: '..',
  cpp_args: ['-DCUDAIPC_VERSION="@0@"'.format(meson.project_version()), '-fno-plt'],
  dependencies: [cudaipc_internal_dep, gst_deps],
  link_args: engine_user_link_args,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
  install_rpath: ':'.join(['$ORIGIN/..'] + gst_run_path),
)
