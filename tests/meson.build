subdir('sim')
subdir('capi')
if dependency('gstreamer-cuda-1.0', version: '>= 1.24', required: get_option('plugin')).found()
  subdir('kit')
  subdir('fuzz')
endif
subdir('unit')
subdir('sanitize')
subdir('no-fences')
