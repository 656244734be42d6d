# SPDX-License-Identifier: MIT
#
# The documents. Manual pages and completions are made from each command's --help.

if get_option('docs').disable_auto_if(meson.is_subproject()).disabled()
  subdir_done()
endif
python = [find_program('python3'), '-B']
doc_dir = get_option('datadir') / 'doc/qnpu'
install_data('../README.md', '../COPYING', install_dir: doc_dir)
foreach folder : ['LICENSES', 'docs', 'examples']
  install_subdir(meson.project_source_root() / folder, install_dir: doc_dir, exclude_files: 'meson.build')
endforeach
api = custom_target(output: 'api.md', capture: true, depend_files: headers,
                    command: [python, files('../scripts/api_reference.py'), include_dir / 'accel'],
                    install: true, install_dir: doc_dir / 'docs')
custom_target(input: api, command: [place, 'doc', '@INPUT@'], kwargs: placing)

date = run_command('bash', '-c', '. ./lib.sh; release_date +%F', check: true).stdout().strip()
names = []
foreach name : tools.keys()
  names += 'accel-' + name
endforeach
foreach name, tool : tools
  from_help = {'input': tool, 'depend_files': 'help_text.py', 'capture': true, 'install': true}
  custom_target(output: f'accel-@name@.1', install_dir: get_option('mandir') / 'man1', kwargs: from_help,
                command: [run_built, python, files('manual.py'), '@INPUT@', meson.project_version(),
                          date, names])
  custom_target(output: f'accel-@name@', command: [run_built, python, files('completion.py'), '@INPUT@'],
                install_dir: get_option('datadir') / 'bash-completion/completions', kwargs: from_help)
endforeach
