plugin_sources += files('overlay.cpp', 'overlay_stream.cpp', 'result_matcher.cpp')
