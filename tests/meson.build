# Debian's doctest has no pkg-config file.
doctest_dep = dependency('doctest', include_type: 'system', required: false)
if not doctest_dep.found() and cpp.has_header('doctest/doctest.h', required: get_option('tests'))
  doctest_dep = declare_dependency()
endif

subdir('support/sim')
subdir('capi')
if gst_found and dependency('nlohmann_json', required: get_option('tests')).found()
  subdir('support/kit')
  subdir('fuzz')
endif
subdir('unit')
subdir('support/sanitize')
subdir('support/no-fences')
