plugin_meta_sources = files(
  gst_analytics_dep.found() ? 'analytics_metas.cpp' : 'no_analytics.cpp',
  'boxes.cpp',
  'events.cpp',
  'frame_id_meta.cpp',
  'from_tree.cpp',
  'metas.cpp',
  'peer_text.cpp',
  'to_tree.cpp',
  'video_metas.cpp',
)
plugin_sources += plugin_meta_sources
