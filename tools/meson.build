if dependency('gstreamer-video-1.0', version: '>= 1.24', required: get_option('tools')).found()
  subdir('common')
  subdir('cudaipc')
  subdir('demo')
endif
