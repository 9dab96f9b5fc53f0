lib_sources += files('box_drawer.cpp', 'font.cpp')
