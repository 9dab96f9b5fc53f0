lib_sources += files(
  'address.cpp',
  'channel.cpp',
  'doorbell.cpp',
  'fd_allowance.cpp',
  'file_watch.cpp',
  'listener.cpp',
  'shared_queue.cpp',
  'socket_file.cpp',
)
