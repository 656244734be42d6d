# SPDX-License-Identifier: GPL-2.0-or-later
#
# Builds the device inside QEMU's tree, where this folder is hw/qnpu and
# include/qnpu keeps its name.

# The chip is also built outside QEMU, and both builds take every C file. Touch
# this file after adding or removing one.
qnpu_chip_sources = run_command(python, '-c', '''
import pathlib, sys
root = pathlib.Path(sys.argv[1])
for part in "chip/*", "fabric", "simd":
    for path in sorted(root.glob(part + "/*.c")):
        print(path.relative_to(root))
''', meson.current_source_dir(), check: true).stdout().split()

# Results must be the same bits as outside QEMU, and zeroing the vector code's
# scratch arrays on each call would cost more than using them.
qnpu_chip_args = ['-ffp-contract=off'] + cc.get_supported_arguments(
  '-ftrivial-auto-var-init=uninitialized', '-fzero-call-used-regs=skip')

qnpu_chip = static_library('qnpu-chip', qnpu_chip_sources,
                           c_args: qnpu_chip_args,
                           build_by_default: false)

system_ss.add(when: 'CONFIG_QNPU', if_true: [
  declare_dependency(link_with: qnpu_chip, dependencies: [libm, threads]),
  files(
    'pci/bars.c',
    'pci/device.c',
    'pci/dma.c',
    'pci/faults.c',
    'pci/host.c',
    'pci/migration.c',
    'pci/ones.c',
    'pci/peers.c',
    'pci/properties.c',
  ),
])
system_ss.add(when: ['CONFIG_QNPU', 'CONFIG_VHOST_USER_FS'],
              if_true: files('virtfs/sparse-ram.c'))
system_ss.add(when: ['CONFIG_QNPU', 'CONFIG_VIRTIO_9P'],
              if_true: files('virtfs/session.c'))
