shared_module('quirks', 'quirks.c')
