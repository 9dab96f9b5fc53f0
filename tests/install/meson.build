# A project of its own, which scripts/check-install gives gst-cudaipc as a subproject.
project('receiver', 'c')
executable('receiver', 'receiver.c', dependencies: dependency('cudaipc'))
