subdir('common')
subdir('cudaipc')
if gst_found
  subdir('demo')
endif
