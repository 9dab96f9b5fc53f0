executable('c-peer', 'peer.c', dependencies: cudaipc_dep)
executable('cpp-checks', 'checks.cpp', dependencies: cudaipc_dep, override_options: ['cpp_std=c++17'])
executable('meta-checks', 'meta_checks.cpp', dependencies: cudaipc_dep)
executable('video-exit', 'video_exit.cpp', dependencies: [cudaipc_dep, dependency('threads')])
executable('watch-checks', 'watch_checks.cpp', dependencies: cudaipc_dep)
executable(
  'stream-checks',
  'stream_checks.cpp',
  dependencies: [cudaipc_dep, cuda_header_dep, dependency('dl'), dependency('threads')],
  # By its path, which gives no run path: each test chooses the driver.
  link_args: sim_driver.full_path(),
  link_depends: sim_driver,
)
executable(
  'kernel-checks',
  'kernel_checks.cpp',
  cpp_args: ['-Wno-unknown-pragmas', '-fno-strict-aliasing'],
  dependencies: cudaipc_internal_dep,
)
