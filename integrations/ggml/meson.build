# SPDX-License-Identifier: MIT
#
# The ggml backend, for the llama.cpp that scripts/setup/llama unpacks.

llama = get_option('llama_dir')
if llama == ''
  subdir_done()
endif
assert('cc' in tools, 'the ggml backend needs accel-cc')

llama_libraries = llama / 'usr/lib/x86_64-linux-gnu'
ggml_headers = declare_dependency(
  include_directories: ['.', include_directories(llama / 'usr/include', is_system: true)],
  compile_args: '-DBUILT_FOR_GGML="@0@"'.format(fs.read(llama / 'version').strip()))
kernels = []
kernel_headers = run_command(glob, 'kernels/*.h', check: true).stdout().split()
foreach source : run_command(glob, 'kernels/*.c', check: true).stdout().split()
  kernels += custom_target(input: source, depend_files: kernel_headers, kwargs: build_kernel)
endforeach

# The compiler does not report what kernels.c includes with .incbin. This header changes with it.
checksums = custom_target(input: kernels, output: 'checksums.h', capture: true,
                          command: ['sh', '-c', 'echo "/* $(cksum "$@") */"', 'sh', '@INPUT@'])
parts = static_library(
  'ggml-parts', run_command(glob, '{,ops/}*.c', check: true).stdout().split(), checksums,
  c_args: ['-Wa,-I' + meson.current_build_dir(), '-include', checksums.full_path()],
  dependencies: ggml_headers, gnu_symbol_visibility: 'hidden')
libs += {'ggml': ggml_headers, 'ggml-parts': declare_dependency(link_whole: parts)}
backend = shared_module('ggml-qnpu', link_whole: parts, link_with: libaccel, build_rpath: '$ORIGIN/../..',
                        link_args: ['-Wl,-z,now', llama_libraries / 'libggml-base.so.0'])
custom_target(input: backend, command: [place, 'lib/qnpu/llama', '@INPUT@'], depends: libaccel_placed,
              kwargs: placing)
