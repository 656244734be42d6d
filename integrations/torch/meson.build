# SPDX-License-Identifier: MIT
#
# The Python package, which meson-python builds. It is a project of its own, and
# loads libaccel at run time, so it needs only the library's headers.

project('qnpu-torch', version: '0.1.0', license: 'MIT', meson_version: '>=1.0')

python = import('python').find_installation(pure: true)

install_subdir('qnpu_torch', install_dir: python.get_install_dir(),
               exclude_directories: ['__pycache__', 'lowering/__pycache__'])
custom_target(output: '_abi.py', build_always_stale: true,
              command: [python, files('generate_abi.py'), find_program('cc', 'gcc', 'clang'),
                        meson.current_source_dir() / '../../include', '@OUTPUT@'],
              install: true, install_dir: python.get_install_dir() / 'qnpu_torch')
