# SPDX-License-Identifier: MIT
#
# docs/building.md describes the options, and how the parts fit together.

project('qnpu', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=1.0',
        default_options: ['buildtype=debugoptimized', 'c_std=gnu11', 'warning_level=2'])

fs = import('fs')
cc = meson.get_compiler('c')
glob = find_program('scripts/meson/glob')
place = [find_program('scripts/meson/place'), '@OUTPUT@', meson.project_build_root()]
placing = {'output': '@PLAINNAME@.placed', 'depfile': '@PLAINNAME@.placed.d',
           'build_by_default': true}
# accel-vm and accel-cc look here, relative to themselves.
private_dir = fs.parent(get_option('bindir')) / 'lib/qnpu'
include_dir = meson.current_source_dir() / 'include'
libdrm = dependency('libdrm', include_type: 'system')

warnings = ['-Wshadow', '-Wvla', '-Wformat=2', '-Wundef', '-Wwrite-strings', '-Wmissing-prototypes',
            '-Wstrict-prototypes', '-Wno-unused-parameter', '-Wno-missing-field-initializers']
defines = ['-D_GNU_SOURCE', '-DQNPU_VERSION="@0@"'.format(meson.project_version())]
add_project_arguments(defines, warnings, '-fPIC', '-ffp-contract=off', language: 'c')
add_project_dependencies(
  declare_dependency(include_directories: ['include', 'include/uapi']), dependency('threads'),
  cc.find_library('m'), libdrm.partial_dependency(compile_args: true), language: 'c')

# For code that must have neither the sanitizers nor the user's flags.
warnings = ['-Wall', '-Wextra', warnings, get_option('werror') ? '-Werror' : []]
static_cc = [cc.cmd_array(), '-static', '-std=gnu11', '-D_FILE_OFFSET_BITS=64', defines, warnings,
             '-I' + include_dir, '-I' + include_dir / 'uapi',
             '-isystem', libdrm.get_variable('includedir') / 'libdrm', '-o', '@OUTPUT@', '@INPUT@']
headers = files(run_command(glob, 'include/**/*.h', check: true).stdout().split())

# Put before a program that the build runs. Older sanitizers fail under address randomisation.
run_built = []
if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', '-fno-omit-frame-pointer', language: 'c')
  run_built = ['setarch', '-R', 'env', 'ASAN_OPTIONS=detect_leaks=0']
endif
coverage = []
if get_option('chip_coverage')
  coverage = ['-fprofile-instr-generate', '-fcoverage-mapping', '-fsanitize=fuzzer-no-link']
  add_project_link_arguments(coverage, language: 'c')
elif get_option('fuzzers')
  add_project_arguments(cc.get_supported_arguments('-fsanitize=fuzzer-no-link'), language: 'c')
endif

# What the tables of tools and tests can name. Later folders add the tree's own libraries.
missing = dependency('', required: false)
libs = {'dl': dependency('dl'), 'libaccel': missing, 'kubelet': missing, 'ggml': missing}
foreach name : ['cmocka', 'glib-2.0', 'gnutls', 'jansson', 'libcurl', 'libdw', 'libelf', 'libkmod',
                'libmicrohttpd', 'libnghttp2', 'libpcre2-8', 'libprotobuf-c', 'libutf8proc',
                'libxxhash', 'nettle']
  libs += {name: dependency(name, method: 'pkg-config', include_type: 'system', required: false)}
endforeach

# qemu-device/meson.build is for QEMU's tree, so the chip is built from here.
chip = []
foreach part : ['chip', 'fabric', 'simd']
  sources = run_command(glob, f'qemu-device/@part@/**/*.c', check: true).stdout().split()
  chip += static_library('qnpu-' + part, sources, c_args: part == 'chip' ? coverage : [],
                         gnu_symbol_visibility: 'hidden', implicit_include_directories: false)
endforeach
libs += {'chip': declare_dependency(link_with: chip)}

programs = []
subdir('libaccel')
subdir('integrations/kubernetes')
subdir('tools')
subdir('integrations/ggml')
subdir('examples')
subdir('packaging')
subdir('tests')
alias_target('programs', chip, programs)
