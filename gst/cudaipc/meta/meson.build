plugin_meta_sources = files(
  'events.cpp',
  'from_tree.cpp',
  'metas.cpp',
  'peer_text.cpp',
  'to_tree.cpp',
  'video_metas.cpp',
)
plugin_sources += plugin_meta_sources
