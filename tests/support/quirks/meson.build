shared_module('quirks', 'quirks.c')
shared_module('stalled-disk', 'stalled_disk.c')
