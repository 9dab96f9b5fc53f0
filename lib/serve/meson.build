lib_sources += files(
  'content_id.cpp',
  'default_budget.cpp',
  'frame_cache.cpp',
  'on_demand_feeder.cpp',
  'read_ahead.cpp',
  'server.cpp',
  'server_core.cpp',
  'slot_supply.cpp',
  'whole_feeder.cpp',
)
