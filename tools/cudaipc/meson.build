command_deps = [
  dependency('CLI11', include_type: 'system', required: get_option('tools')),
  dependency('nlohmann_json', include_type: 'system', required: get_option('tools')),
]
if not (command_deps[0].found() and command_deps[1].found())
  subdir_done()
endif

library_folder = get_option('prefix') / get_option('libdir')
cudaipc_command = executable(
  'cudaipc',
  'doctor.cpp',
  'first_frame.cpp',
  'main.cpp',
  'probe.cpp',
  'serve.cpp',
  'snapshot.cpp',
  'stat.cpp',
  cpp_args: [
    '-DCUDAIPC_COMMAND_VERSION="@0@"'.format(meson.project_version()),
    '-DCUDAIPC_PLUGIN_FOLDER="@0@"'.format(library_folder / 'gstreamer-1.0'),
  ],
  dependencies: [tools_common_dep, command_deps, dependency('dl')],
  # Nothing here is on a timed path, and both libraries are slow to optimise.
  override_options: ['optimization=0'],
  install: true,
  install_rpath: library_folder,
)
