executable('c-peer', 'peer.c', dependencies: cudaipc_dep)
executable('cpp-checks', 'checks.cpp', dependencies: cudaipc_dep, override_options: ['cpp_std=c++17'])
