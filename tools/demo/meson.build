demo = executable('cudaipc-demo', 'main.cpp', 'roles.cpp', dependencies: tools_common_dep)
