# SPDX-License-Identifier: MIT
#
# libaccel.so, with its TPC kernels and, for the sim backend, the chip inside it.

clang = find_program('clang', required: get_option('libaccel'))
lld = find_program('ld.lld', required: get_option('libaccel'))
if not get_option('libaccel').require(clang.found() and lld.found() and libs['libxxhash'].found(),
                                      error_message: 'it needs clang, lld and libxxhash').allowed()
  subdir_done()
endif

tpc_sdk_files = files('kernels/crt/flags', 'kernels/crt/kernel.ld')
tpc_flags = [fs.read(tpc_sdk_files[0]).split(), '-I' + include_dir,
             '-isystem', include_dir / 'tpc/libc', warnings]
tpc_link = [clang, tpc_flags, '-nostdlib', '-fuse-ld=lld', '-o', '@OUTPUT@', '@INPUT@']
run_target('lint-kernels', command: [files('../scripts/lint-kernels'), tpc_flags])

# The runtime that every kernel links. accel-cc's copy adds libgcc, so only its kernels can use double.
crt = custom_target(input: run_command(glob, 'kernels/crt/*.c', check: true).stdout().split(),
                    output: 'crt.o', command: [tpc_link, '-Wl,-r'], depend_files: headers)

sources = run_command(glob, '!(kernels)/**/*.c', check: true).stdout().split()
kernel_headers = run_command(glob, 'kernels/*.h', check: true).stdout().split()
foreach source : run_command(glob, 'kernels/*.c', check: true).stdout().split()
  image = custom_target(
    input: [source, crt], output: fs.stem(source) + '.bin',
    command: [tpc_link, '-T', tpc_sdk_files[1],
              '-Wl,--gc-sections,--oformat=binary,--defsym=tpc_header_size=0'],
    depend_files: [headers, kernel_headers])
  sources += custom_target(input: image, output: '@PLAINNAME@.c', capture: true,
                           command: [files('../scripts/meson/embed'), '@INPUT@'])
endforeach

internals = declare_dependency(include_directories: ['.', '../qemu-device'])
needs = [libs['chip'], libdrm, libs['libxxhash']]
parts = static_library('accel-parts', sources, c_args: '-fno-semantic-interposition',
                       dependencies: [internals, needs])
# nodelete: the sim backend's threads may still run when a plugin is unloaded.
# build-id: the disk cache tells one build of the compiler from another by it.
libaccel = shared_library(
  'accel', link_whole: parts, dependencies: needs, link_depends: 'libaccel.map',
  link_args: ['-Wl,--version-script,' + meson.current_source_dir() / 'libaccel.map',
              '-Wl,-Bsymbolic-functions,--build-id=sha1,-z,nodelete'],
  version: meson.project_version(), soversion: 0, install: true)
libaccel_placed = custom_target(
  input: libaccel, output: 'libaccel.placed', depfile: 'libaccel.placed.d', build_by_default: true,
  command: [place, 'lib', '@INPUT@', '@OUTDIR@/libaccel.so.0', '@OUTDIR@/libaccel.so'])
programs += libaccel_placed

libaccel_dep = declare_dependency(
  link_with: libaccel, include_directories: ['../include', '../include/uapi'],
  dependencies: libdrm.partial_dependency(compile_args: true))
meson.override_dependency('libaccel', libaccel_dep)
libs += {'libaccel': libaccel_dep, 'internals': internals,
         'libaccel-parts': declare_dependency(link_whole: parts, dependencies: needs)}

import('pkgconfig').generate(libaccel, name: 'libaccel', requires_private: 'libdrm',
                             description: 'Compiles and runs work on the qnpu AI accelerator')
foreach folder : ['accel', 'qnpu', 'uapi/drm']
  install_subdir(include_dir / folder, install_dir: get_option('includedir'),
                 exclude_files: '.clang-format', exclude_directories: 'driver')
endforeach
