# SPDX-License-Identifier: MIT

# libcurl is loaded at run time, when a download needs it.
libs += {'common': missing, 'llm': declare_dependency(include_directories: 'llm')}
if libs['jansson'].found() and libs['libutf8proc'].found() and libs['libcurl'].found()
  needs = [libs['jansson'], libs['libutf8proc'], libs['dl'],
           libs['libcurl'].partial_dependency(compile_args: true)]
  sources = run_command(glob, 'common/*.c', check: true).stdout().split()
  libs += {'common': declare_dependency(
    link_with: static_library('common', sources, dependencies: needs), dependencies: needs)}
endif

# GCC names its default libgcc if it has none for the TPC's instructions.
gcc = find_program('riscv64-unknown-elf-gcc', required: false)
libgcc = gcc.found() ? run_command(gcc, '-march=rv64imf', '-mabi=lp64f', '-print-libgcc-file-name',
                                   check: true).stdout().strip() : ''
libs += {'riscv64-unknown-elf-libgcc': libgcc.contains('/rv64imf') ? declare_dependency() : missing}

# Each row makes accel-NAME, from its libraries and its sources.
table = {
  'bench': ['libaccel common', 'bench/{,common/,serve/}*.c'],
  'cc': ['libaccel libdw libelf libxxhash riscv64-unknown-elf-libgcc', 'cc/*.c common/{cli,fail}.c'],
  'device-plugin': ['libaccel common kubelet libnghttp2', '../integrations/kubernetes/plugin/*.c'],
  'llm': ['libaccel common llm glib-2.0 libpcre2-8 nettle', 'llm/**/*.c'],
  'opt': ['libaccel common', 'opt/*.c'],
  'prof': ['common', 'prof/*.c'],
  'smi': ['libaccel common gnutls libmicrohttpd', 'smi/*.c'],
  'vm': ['jansson libkmod', 'vm/main.c vm/{common,host}/**/*.c common/{cli,fail}.c'],
}
to_libdir = run_command('realpath', '-ms', get_option('prefix') / get_option('libdir'), '--relative-to',
                        get_option('prefix') / get_option('bindir'), check: true).stdout().strip()
tools = {}
foreach name, row : table
  option = get_option(name).disable_auto_if(meson.is_subproject())
  needs = []
  foreach lib : row[0].split()
    option = option.require(libs[lib].found(), error_message: f'@lib@ was not found')
    needs += libs[lib]
  endforeach
  summary('accel-' + name, option.allowed(), bool_yn: true)
  if option.allowed()
    tools += {name: executable(
      'accel-' + name, run_command(glob, row[1], check: true).stdout().split(), dependencies: needs,
      implicit_include_directories: false, build_rpath: '$ORIGIN/../lib',
      install: true, install_rpath: '$ORIGIN' / to_libdir)}
  endif
endforeach

# What each tool finds at run time, relative to itself.
runtime = {}
if 'cc' in tools
  crt = custom_target(input: [crt, '../libaccel/kernels/crt/libgcc.ld', libgcc], output: 'crt.o',
                      command: [lld, '-r', '--unique', '-o', '@OUTPUT@', '@INPUT@'],
                      install: true, install_dir: private_dir / 'tpc')
  sdk = [custom_target(input: crt, command: [place, 'lib/qnpu/tpc', '@INPUT@', tpc_sdk_files],
                       kwargs: placing),
         custom_target(output: 'headers.placed', depfile: 'headers.placed.d', depend_files: headers,
                       command: [place, 'lib/qnpu/tpc/include', include_dir / 'tpc', include_dir / 'qnpu'])]
  runtime += {'cc': sdk}
  install_data(tpc_sdk_files, install_dir: private_dir / 'tpc')
  foreach folder : ['tpc', 'qnpu']
    install_subdir(include_dir / folder, install_dir: private_dir / 'tpc/include',
                   exclude_files: '.clang-format', exclude_directories: 'driver')
  endforeach
  build_kernel = {'output': '@BASENAME@.tpc', 'depends': sdk,
                  'command': [run_built, tools['cc'], '-o', '@OUTPUT@', '@INPUT@']}
endif
if 'vm' in tools
  # The guest's init runs before there is a C library to load.
  init = custom_target(
    input: run_command(glob, 'vm/{common,guest}/*.c common/fail.c', check: true).stdout().split(),
    depend_files: run_command(glob, 'vm/{common,guest}/*.h common/*.h', check: true).stdout().split(),
    output: 'init', command: [static_cc, '-O2', '-s'], install: true, install_dir: private_dir)
  runtime += {'vm': custom_target(input: init, command: [place, 'lib/qnpu', '@INPUT@'], kwargs: placing)}
  install_data('vm/guest.config', install_dir: private_dir)
endif
if 'smi' in tools
  install_data('smi/70-qnpu.rules', install_dir: 'lib/udev/rules.d')
endif
foreach name, tool : tools
  library = table[name][0].contains('libaccel') ? libaccel_placed : []
  programs += custom_target(input: tool, command: [place, 'bin', '@INPUT@'], kwargs: placing,
                            depends: [library, runtime.get(name, [])])
endforeach

onednn = get_option('onednn_dir')
if onednn != ''
  peer = executable(
    'bench-peer', run_command(glob, 'bench/{peer,common}/*.c', check: true).stdout().split(),
    include_directories: include_directories(onednn / 'include', is_system: true),
    dependencies: [libs['common'], cc.find_library('dnnl', dirs: onednn / 'lib')])
  custom_target(input: peer, command: [place, 'bench', '@INPUT@'], kwargs: placing)
endif
