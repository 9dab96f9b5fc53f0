demo_deps = [tools_common_dep]
foreach name : ['gstreamer-1.0', 'gstreamer-video-1.0']
  demo_deps += dependency(name, include_type: 'system')
endforeach
demo = executable('cudaipc-demo', 'main.cpp', 'pipeline.cpp', 'roles.cpp', dependencies: demo_deps)
