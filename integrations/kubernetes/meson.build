# SPDX-License-Identifier: MIT
#
# The kubelet's API in C. The device plugin is in the table of tools/meson.build.

protoc = find_program('protoc-c', required: get_option('device-plugin'))
if protoc.found() and libs['libprotobuf-c'].found()
  api = custom_target(
    input: 'plugin/kubelet.proto', output: ['kubelet.pb-c.c', 'kubelet.pb-c.h'],
    command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@/plugin', '--c_out=@OUTDIR@', '@INPUT@'])
  libs += {'kubelet': declare_dependency(
    link_with: static_library('kubelet', api, c_args: '-w', dependencies: libs['libprotobuf-c']),
    sources: api[1], dependencies: libs['libprotobuf-c'],
    include_directories: ['../..', include_directories('.', is_system: true)])}
endif
