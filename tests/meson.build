# SPDX-License-Identifier: MIT
#
# The tests, by suite. docs/building.md says which target runs which.

option = get_option('tests').disable_auto_if(meson.is_subproject())
if not option.require(libs['cmocka'].found() and libs['libaccel'].found(),
                      error_message: 'they need cmocka and libaccel').allowed()
  subdir_done()
endif

foreach name, patterns : {'support': 'support/*.c', 'rig': 'chip/{peer,rig*}.c',
                          'reference': 'graph/{launcher,model,reference_*}.c'}
  sources = run_command(glob, patterns, check: true).stdout().split()
  helpers = static_library(name, sources, dependencies: [libs['cmocka'], libs['internals']])
  libs += {name: declare_dependency(link_with: helpers)}
endforeach
libs += {'sdk': missing, 'wrap-emit': declare_dependency(link_args: '-Wl,--wrap=accel_cmdbuf_emit'),
         'rounding': declare_dependency(compile_args: '-frounding-math'),
         'qemu-path': declare_dependency(
           compile_args: '-DQEMU_IN_BUILD="lib/qnpu/qemu-10.0/qemu-system-x86_64"'),
         'snapshot-path': declare_dependency(
           compile_args: '-DSNAPSHOT_TESTS="@0@/snapshot"'.format(meson.current_source_dir()))}
if 'cc' in tools
  kernels = []
  kernel_headers = run_command(glob, 'sdk/kernels/*.h', check: true).stdout().split()
  foreach source : run_command(glob, 'sdk/kernels/*.c', check: true).stdout().split()
    kernels += custom_target(input: source, depend_files: kernel_headers, kwargs: build_kernel)
  endforeach
  libs += {'sdk': declare_dependency(sources: kernels)}
endif
# For the aliases host-tests, and so on. all-tests has no fuzzers.
built = {'all': [], 'chip': [], 'fuzz': [], 'host': []}
if libs['ggml'].found()
  # ggml needs the C library that came with it.
  libs += {'ggml-parts': declare_dependency(dependencies: libs['ggml-parts'], link_args: [
    f'-Wl,--dynamic-linker=@llama_libraries@/ld-linux-x86-64.so.2,--disable-new-dtags',
    f'-Wl,-rpath=@llama_libraries@,--allow-shlib-undefined,@llama_libraries@/libggml-base.so.0'])}
  built += {'all': [shared_module('ggml-drain', 'ggml/drain.c', name_prefix: '')]}
endif

# Each file of the first column is a program: chip/dma.c makes chip-dma. Then come its suites, its
# libraries besides cmocka and support/, its other sources, and a fuzzer's arguments.
table = [
  ['bench/operands.c', 'host', 'common', '../tools/bench/common/*.c'],
  ['capture/subject.c opt/launch.c smi/load.c timing/subject.c', '', 'libaccel'],
  ['chip/{control,conv,dma,faults,jobs,links,mme,mmu,scheduler,sparse,timing,tpc,tpc_index}.c', 'host', 'rig chip'],
  ['chip/scalar.c', 'host', 'rig chip rounding'],
  ['common/plot.c', 'host', 'common'],
  ['driver/main.c', 'guest', '', 'driver/!(main|cmocka32).c'],
  ['ggml/graphs.c', 'quick', 'ggml ggml-parts libaccel'],
  ['ggml/pattern.c', 'host', 'ggml', '../integrations/ggml/pattern.c'],
  ['graph/{api,lookups,ops,overflow,passes,products,ranks,windows}.c', 'host guest', 'reference libaccel'],
  ['graph/{indexing,padding,sorting}.c', 'host guest', 'reference libaccel', 'graph/arrays.c'],
  ['graph/{data_sizes,programs}.c', 'host guest', 'reference libaccel'],
  ['graph/control.c', 'host', 'reference libaccel'],
  ['graph/functions.c', 'host', 'reference libaccel'],
  ['graph/folds.c', 'host', 'reference libaccel', 'graph/arrays.c'],
  ['graph/index_misuse.c', 'host', 'reference libaccel'],
  ['graph/{attention,convolutions,dots}.c', 'host', 'libaccel', 'graph/operands.c'],
  ['graph/{elementwise,reduce,table}.c', 'host', 'libaccel', 'graph/{definitions,exact}.c'],
  ['graph/random/main.c', 'host guest', 'libaccel', 'graph/definitions.c graph/random/!(main).c'],
  ['graph/races.c', 'host', 'reference libaccel-parts wrap-emit'],
  ['kubernetes/selector.c', 'host', 'jansson', '../tools/smi/selector.c'],
  ['llm/test_sampler.c', 'host', 'llm glib-2.0', '../tools/llm/{model/sampler,util/memory}.c'],
  ['mesh/{collectives,comms}.c', 'host guest', 'reference libaccel', 'mesh/team.c'],
  ['mesh/{loops,ops,shard}.c', 'host', 'reference libaccel', 'mesh/team.c'],
  ['mesh/random.c', 'host', 'libaccel', 'mesh/team.c graph/definitions.c graph/random/!(main).c'],
  ['opt/{algebraic,text,cache,memory_cache,targets}.c', 'host', 'libaccel libxxhash', 'opt/support.c'],
  ['opt/{rules,tpc_code}.c', 'host', 'internals libaccel-parts'],
  ['opt/files.c', 'host guest', 'libaccel libxxhash', 'opt/support.c'],
  ['qtest/main.c', 'quick', 'jansson qemu-path', 'qtest/!(main).c driver/{packets,suite}.c'],
  ['runtime/{buffers,cmdbufs,misuse,mme,pool,streams,tensors}.c', 'host guest', 'libaccel', 'runtime/jobs.c'],
  ['runtime/{faults,pauses,sim}.c', 'host', 'libaccel', 'runtime/jobs.c'],
  ['runtime/{sharing,steady}.c', 'guest', 'libaccel', 'runtime/jobs.c'],
  ['runtime/policy.c', 'host', ''],
  ['runtime/range.c', 'host', 'internals', '../libaccel/util/range.c'],
  ['runtime/scale.c', '', 'libaccel', 'runtime/jobs.c'],
  ['sdk/runtime.c', 'host guest', 'libaccel sdk'],
  ['simd/{convert,copy,functions,gemm,reduce,scan,tile,weights}.c', 'host', 'chip', 'simd/support.c'],
  ['smi/monitor.c', 'host guest', 'libaccel'],
  ['smi/tls.c', 'host', 'common gnutls', '../tools/smi/tls.c'],
  ['snapshot/test_chip.c', 'host', 'rig chip snapshot-path', 'snapshot/{scene,state}.c'],
]
fuzzers = [
  ['bench/fuzz_reply.c', 'fuzz', 'jansson', '../tools/bench/serve/reply.c', 'tests/bench/replies'],
  ['capture/fuzz_capture.c', 'fuzz', 'libaccel internals libxxhash', '', 'tests/capture/samples'],
  # A few packets take hundreds of choices, so inputs are long from the start.
  ['chip/fuzz_*.c', 'fuzz', 'rig chip', 'chip/fuzz.c', '-len_control=0 -max_len=512'],
  ['kubernetes/fuzz_plugin.c', 'fuzz', 'common kubelet libnghttp2',
   '../integrations/kubernetes/plugin/{grpc,prefer,service}.c'],
  ['kubernetes/fuzz_selector.c', 'fuzz', 'jansson', '../tools/smi/selector.c'],
  ['llm/fuzz_*.c', 'fuzz', 'libaccel common llm glib-2.0 libpcre2-8 nettle',
   '''llm/fuzz.c ../tools/llm/{util,tokenizer}/*.c
      ../tools/llm/model/{config,decoding,*keys,network,quantize,rope,safetensors}.c'''],
  ['opt/fuzz_*.c', 'fuzz', 'libaccel libxxhash', '', 'tests/opt/samples'],
  ['runtime/fuzz_sim_config.c', 'fuzz', 'chip internals', '../libaccel/{backend/sim-config,util/error}.c',
   '-dict=tests/runtime/sim_config.dict'],
  ['sdk/fuzz_kernel.c', 'fuzz', 'internals libxxhash', '../libaccel/{runtime/kernel,util/{error,file,os}}.c',
   '-seed_inputs=tests/sdk/format-1.tpc'],
  ['smi/fuzz_coredump.c', 'fuzz', 'jansson', '../tools/smi/{dump,dump_print}.c'],
  ['snapshot/fuzz_chip.c', 'fuzz', 'rig chip', 'chip/fuzz.c snapshot/{scene,state}.c',
   '-len_control=0 -max_len=24'],
  ['snapshot/fuzz_file.c', 'fuzz', 'common', '../tools/vm/{common/*,host/{commands,description,snapshot}}.c'],
  ['timing/fuzz_records.c', 'fuzz', 'common', '../tools/prof/!(main|command).c'],
  ['vm/fuzz_vm_channel.c', 'fuzz', 'common', '../tools/vm/{common/*,host/console}.c'],
]
# A file that no earlier suite names is in `quick`. The runner's time limit is for each entry.
scripts = {
  'release': '''graph/release-graphs ggml/test_ops_all.py::test_{every_op_but_attention,attention\[{small,large}\]}
    guides/test_cluster_guide.py kubernetes/test_cluster.py packages/test_{debs,meson,patched_trees}.py
    snapshot/test_first_release.py torch/test_{opinfo_all,opinfo_types,opinfo_gradients,in_vm}.py
    vm/test_{kvm,posix}.py ''' + run_command(
    'sed', '-nE', 's|^def (test_\w+).*|driver/test_release.py::\\1|p', files('driver/test_release.py'),
    check: true).stdout(),
  'slow': '''graph/many-graphs mesh/largest abi/test_baseline.py bench/test_bench_compare.py
    driver/test_boots.py ggml/test_{real_model,ops_sample}.py guides/test_guides.py
    kubernetes/guest/test_*.py llm/test_{upstream,gpt2_figures}.py packages/test_*.py
    qtest/test_overcommit.py runtime/test_runtime_slow.py smi/test_{prometheus,containers}.py
    snapshot/test_{workloads,faults}.py timing/test_outside.py
    torch/test_*.py vm/test_{kernels,machine}.py''',
  'quick': 'opt/validated-graphs */test_*.py',
}

runner = find_program('../scripts/run-tests')
common = {'workdir': meson.project_source_root(), 'timeout': 1800}
env = environment({'BUILD': meson.project_build_root()})
env.prepend('PATH', meson.project_build_root() / 'bin')
add_test_setup('default', is_default: true, exclude_suites: ['guest', 'quick', 'slow', 'release', 'fuzz'],
               exe_wrapper: run_built.length() > 0 ? ['setarch', '-R'] : [])
foreach row : table + (get_option('fuzzers') ? fuzzers : [])
  needs = [libs['support'], libs['cmocka']]
  foreach lib : row[2].split()
    needs += libs.get(lib, missing).found() ? libs[lib] : disabler()
  endforeach
  others = run_command(glob, row.get(3, ''), check: true).stdout().split()
  foreach main : run_command(glob, row[0], check: true).stdout().split()
    name = main.replace('/main', '').replace('test_', '').replace('/', '-').split('.')[0]
    program = executable(name, main, others, dependencies: needs, implicit_include_directories: false,
                         link_args: row[1] == 'fuzz' ? '-fsanitize=fuzzer' : [])
    if is_disabler(program)
      message(f'Leaving out the test @name@, which needs:', row[2])
      continue
    endif
    foreach group, targets : built
      if group in row[1].split() + main.split('/')[0] or (group == 'all' and row[1] != 'fuzz')
        built += {group: targets + program}
      endif
    endforeach
    foreach suite : row[1].split()
      if suite == 'host'
        test(name, program, suite: suite, kwargs: common,
             env: {'ACCEL_BACKEND': 'sim', 'ACCEL_CACHE_DIR': meson.current_build_dir() / 'recipes'})
      else
        command = ' '.join([program.full_path()] + row.get(4, '').split())
        test(name, runner, args: [suite == 'quick' ? '--script' : '--' + suite, command],
             suite: suite, depends: [programs, program], env: env, kwargs: common)
      endif
    endforeach
  endforeach
endforeach
foreach group, targets : built
  alias_target(group + '-tests', targets, chip)
endforeach

taken = []
foreach suite, patterns : scripts
  earlier = taken
  foreach path : run_command(glob, patterns, check: true).stdout().split()
    if path not in earlier
      taken += path.split('::')[0]
      test(path.replace('::', ' '), runner, suite: suite, depends: [programs, built['all']], env: env,
           args: [path.contains('.py') ? '--pytest' : '--script', 'tests' / path], kwargs: common)
    endif
  endforeach
endforeach

custom_target(input: run_command(glob, 'driver/*.c', check: true).stdout().split(), output: 'driver32',
              depend_files: [headers, run_command(glob, 'driver/*.h', check: true).stdout().split()],
              command: [static_cc, '-m32', '-O1', '-fPIC', '-pthread', '-ffp-contract=off'])
