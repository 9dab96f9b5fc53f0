lib_sources += files(
  'copy_kernels.cpp',
  'host.cpp',
  'legacy.cpp',
  'picture.cpp',
  'pixel_copier.cpp',
  'private_memory.cpp',
  'region.cpp',
  'slot_pool.cpp',
  'vmm.cpp',
)
