command_deps = [tools_common_dep, dependency('dl')]
foreach name : ['CLI11', 'nlohmann_json', 'libpng']
  command_deps += dependency(name, include_type: 'system', required: get_option('tools'))
  if not command_deps[-1].found()
    subdir_done()
  endif
endforeach

# These go through every sample of a picture.
command_pixels = static_library(
  'command-pixels',
  'png.cpp',
  'y4m_pixels.cpp',
  dependencies: command_deps,
  override_options: ['optimization=2'],
)
command_objects = static_library(
  'command',
  'cat.cpp',
  'doctor.cpp',
  'feed.cpp',
  'host_frame.cpp',
  'list.cpp',
  'main.cpp',
  'metrics.cpp',
  'probe.cpp',
  'serve.cpp',
  'size.cpp',
  'snapshot.cpp',
  'standard_streams.cpp',
  'stat.cpp',
  'transport_check.cpp',
  'video_files.cpp',
  'video_report.cpp',
  'y4m.cpp',
  cpp_args: [
    '-DCUDAIPC_COMMAND_VERSION="@0@"'.format(meson.project_version()),
    '-DCUDAIPC_PLUGIN_FOLDER="@0@"'.format(library_folder / 'gstreamer-1.0'),
  ],
  link_whole: command_pixels,
  dependencies: command_deps,
  # Nothing here is on a timed path, and CLI11 and nlohmann/json are slow to optimise.
  override_options: ['optimization=0'],
)
command_dep = declare_dependency(link_whole: command_objects, dependencies: command_deps)

# Only doctor's look at the plugin needs GStreamer, so a build without the plugin links none of it.
no_gstreamer_check = files('no_gstreamer_check.cpp')
cudaipc_command = executable(
  'cudaipc',
  gst_found ? 'gstreamer_check.cpp' : no_gstreamer_check,
  dependencies: [command_dep, gst_found ? dependency('gstreamer-1.0', include_type: 'system') : []],
  install: true,
  # From a wheel's folder of scripts there is no fixed path to its libraries.
  install_dir: get_option('wheel') ? python.get_install_dir() / 'cudaipc/bin' : get_option('bindir'),
  install_tag: 'runtime',
  install_rpath: ':'.join(library_run_path + (gst_found ? gst_run_path : [])),
)
