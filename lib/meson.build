# Only the header is needed: the driver itself is loaded at run time.
fs = import('fs')
cuda_header_dirs = [get_option('cuda-include-dir')]
if cuda_header_dirs == ['']
  cuda_header_dirs = []
  cuda_target = 'targets' / host_machine.cpu_family().replace('aarch64', 'sbsa') + '-linux'
  foreach variable : ['CONDA_PREFIX', 'CUDA_HOME', 'CUDA_PATH']
    root = run_command('printenv', variable, check: false).stdout().strip()
    if root != ''
      cuda_header_dirs += [root / cuda_target / 'include', root / 'include']
    endif
  endforeach
  cuda_header_dirs += ['/usr/local/cuda/include', '/opt/cuda/include']
endif
cuda_header_args = []
foreach dir : cuda_header_dirs
  if cuda_header_args == [] and fs.exists(dir / 'cuda.h')
    cuda_header_args = ['-isystem' + dir]
  endif
endforeach
if not cpp.has_header('cuda.h', args: cuda_header_args)
  error(
    'cuda.h was not found. Install the CUDA headers (nvidia-cuda-dev, or cuda-cudart-dev from',
    'conda-forge) or name their folder with -Dcuda-include-dir=DIR.',
  )
endif
cuda_header_dep = declare_dependency(compile_args: cuda_header_args)
