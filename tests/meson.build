# Debian's doctest has no pkg-config file.
doctest_dep = dependency('doctest', include_type: 'system', required: false)
if not doctest_dep.found() and cpp.has_header('doctest/doctest.h', required: get_option('tests'))
  doctest_dep = declare_dependency()
endif

# Tests reach the hidden parts of the library too, so they link its objects.
cudaipc_internal_dep = cudaipc_objects_dep

subdir('support/sim')
subdir('capi')
if gst_found and gst_analytics_dep.found() and dependency('nlohmann_json', required: get_option('tests')).found()
  subdir('support/kit')
  subdir('fuzz')
endif
subdir('unit')
subdir('support/quirks')
subdir('support/sanitize')
subdir('support/no-fences')

if is_variable('command_dep')
  # The command as a build without the plugin makes it.
  executable('cudaipc-without-gstreamer', no_gstreamer_check, dependencies: command_dep)
endif
