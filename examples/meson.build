executable('consumer', 'consumer.c', dependencies: cudaipc_dep)

gstreamer_dep = dependency('gstreamer-1.0', required: false)
if gstreamer_dep.found()
  executable('embed', 'embed.c', dependencies: gstreamer_dep)
endif
