plugin_meta_sources = files(
  'events.cpp',
  'metas.cpp',
  'peer_text.cpp',
  'plain_data.cpp',
)
plugin_sources += plugin_meta_sources
