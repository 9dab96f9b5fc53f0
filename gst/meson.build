gst_deps = [
  declare_dependency(
    compile_args: ['-DGST_USE_UNSTABLE_API', '-DG_DISABLE_CAST_CHECKS'],
    dependencies: cuda_header_dep,
  ),
]
gst_found = true
foreach name : ['gstreamer-1.0', 'gstreamer-base-1.0', 'gstreamer-video-1.0', 'gstreamer-cuda-1.0']
  gst_dep = dependency(name, version: '>= 1.24', include_type: 'system', required: get_option('plugin'))
  gst_deps += gst_dep
  gst_found = gst_found and gst_dep.found()
endforeach

# Without it, analytics and tensor metas do not cross. Its headers lie beside gstreamer-cuda's.
gst_analytics_dep = dependency('gstreamer-analytics-1.0', version: '>= 1.24', required: false)
if gst_analytics_dep.found()
  gst_deps += gst_analytics_dep.partial_dependency(link_args: true)
endif

# Such as a conda environment's, where the loader does not look.
gst_run_path = []
gst_core = dependency('gstreamer-1.0', required: false)
if gst_core.found()
  gst_folder = gst_core.get_variable(pkgconfig: 'libdir', default_value: '/usr/lib')
  if not gst_folder.startswith('/usr/lib')
    gst_run_path = [gst_folder]
  endif
endif

if gst_found
  subdir('cudaipc')
endif
