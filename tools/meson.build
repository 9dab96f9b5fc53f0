subdir('bench')
