subdir('sim')
