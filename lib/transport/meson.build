lib_sources += files(
  'address.cpp',
  'channel.cpp',
  'doorbell.cpp',
  'listener.cpp',
  'shared_queue.cpp',
  'socket_file.cpp',
)
