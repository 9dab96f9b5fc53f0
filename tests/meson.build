subdir('sim')
subdir('capi')
if gst_found and dependency('nlohmann_json', required: get_option('tests')).found()
  subdir('kit')
  subdir('fuzz')
endif
subdir('unit')
subdir('sanitize')
subdir('no-fences')
