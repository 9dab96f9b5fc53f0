subdir('sim')
subdir('capi')
if dependency('gstreamer-cuda-1.0', version: '>= 1.24', required: get_option('plugin')).found()
  subdir('kit')
endif
subdir('sanitize')
subdir('no-fences')
