if 'thread' in get_option('b_sanitize').split(',')
  shared_module('glib-locks', 'glib_locks.c', dependencies: dependency('dl'))
endif
