# The library itself is made in lib/, because the engine looks for it in its own folder.
decode_deps = []
foreach name, version : {
  # Later folders are searched first, and this one may hold the headers of another FFmpeg.
  'ffnvcodec': '>= 11.1',
  'libavformat': '>= 59.27',
  'libavcodec': '>= 59.37',
  'libavutil': '>= 57.28',
  'libswscale': '>= 6.7',
}
  decode_deps += dependency(name, version: version, include_type: 'system', required: get_option('decode'))
endforeach
has_decode = true
foreach each : decode_deps
  has_decode = has_decode and each.found()
endforeach

# Such as a conda environment's, where the loader does not look. A static FFmpeg needs none.
ffmpeg_run_path = []
if has_decode
  ffmpeg_folder = dependency('libavformat').get_variable(pkgconfig: 'libdir', default_value: '/usr/lib')
  if not ffmpeg_folder.startswith('/usr/lib') and fs.exists(ffmpeg_folder / 'libavformat.so')
    ffmpeg_run_path = [ffmpeg_folder]
  endif
endif

decode_includes = include_directories('.')
# What parses a file's bytes needs no FFmpeg, and so can be fuzzed by itself.
bitstream_sources = files(
  'bitstream/nal_units.cpp',
  'bitstream/picture_facts.cpp',
  'bitstream/truncation.cpp',
  'index/frame_order.cpp',
)
decode_sources = bitstream_sources + files(
  'codec/picture_converter.cpp',
  'codec/picture_format.cpp',
  'cpu/cpu_decoder.cpp',
  'digest.cpp',
  'index/frame_list.cpp',
  'index/open_track.cpp',
  'index/packet_inspector.cpp',
  'index/picture_folder.cpp',
  'index/scan.cpp',
  'index/stream_choice.cpp',
  'io/demuxer.cpp',
  'io/ffmpeg.cpp',
  'io/input_file.cpp',
  'library.cpp',
  'nvdec/nvcuvid.cpp',
  'nvdec/nvdec_decoder.cpp',
  'nvdec/nvdec_session.cpp',
  'nvdec/nvdec_support.cpp',
  'pool.cpp',
  'schedule/run.cpp',
  'schedule/run_queue.cpp',
  'track/codec.cpp',
  'track/packet_reader.cpp',
  'track/track.cpp',
)
decode_symbols = meson.current_source_dir() / 'decode.map'
