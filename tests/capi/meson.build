executable('c-peer', 'peer.c', dependencies: cudaipc_dep)
executable('cpp-checks', 'checks.cpp', dependencies: cudaipc_dep, override_options: ['cpp_std=c++17'])
executable(
  'kernel-checks',
  'kernel_checks.cpp',
  cpp_args: ['-Wno-unknown-pragmas', '-fno-strict-aliasing'],
  dependencies: cudaipc_internal_dep,
)
