python.extension_module(
  '_native',
  native_sources,
  dependencies: [cudaipc_dep, nanobind_dep],
  subdir: 'cudaipc',
  install: true,
  install_rpath: ':'.join(library_run_path),
)

package_files = [
  '__init__.py',
  '_array.py',
  '_async.py',
  '_batch.py',
  '_batch_decoder.py',
  '_batch_reader.py',
  '_capture.py',
  '_dataloader.py',
  '_discovery.py',
  '_errors.py',
  '_frame.py',
  '_frame_ids.py',
  '_live_batcher.py',
  '_log.py',
  '_metas.py',
  '_native.pyi',
  '_options.py',
  '_pin.py',
  '_publisher.py',
  '_sam2.py',
  '_sequential.py',
  '_serve.py',
  '_sources.py',
  '_store.py',
  '_streams.py',
  '_structure.py',
  '_subscriber.py',
  '_transform.py',
  '_video.py',
  '_video_options.py',
  '_wait.py',
  'py.typed',
  'torch.py',
]
python.install_sources(package_files, subdir: 'cudaipc')
foreach name : package_files
  fs.copyfile(name)
endforeach
