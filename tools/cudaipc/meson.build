command_deps = [
  dependency('CLI11', include_type: 'system', required: get_option('tools')),
  dependency('nlohmann_json', include_type: 'system', required: get_option('tools')),
]
if not (command_deps[0].found() and command_deps[1].found())
  subdir_done()
endif

cudaipc_command = executable(
  'cudaipc',
  'doctor.cpp',
  'first_frame.cpp',
  'main.cpp',
  'png.cpp',
  'probe.cpp',
  'serve.cpp',
  'size.cpp',
  'snapshot.cpp',
  'stat.cpp',
  'transport_check.cpp',
  cpp_args: [
    '-DCUDAIPC_COMMAND_VERSION="@0@"'.format(meson.project_version()),
    '-DCUDAIPC_PLUGIN_FOLDER="@0@"'.format(library_folder / 'gstreamer-1.0'),
  ],
  dependencies: [tools_common_dep, command_deps, dependency('dl')],
  # Nothing here is on a timed path, and both libraries are slow to optimise.
  override_options: ['optimization=0'],
  install: true,
  install_rpath: ':'.join(library_run_path + gst_run_path),
)
