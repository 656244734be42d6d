# SPDX-License-Identifier: MIT

option = get_option('examples').disable_auto_if(meson.is_subproject())
if option.require(libs['libaccel'].found()).allowed()
  foreach source : ['cmdbuf.c', 'graph.c', 'ioctls.c', 'kernels/host/tutorial.c']
    programs += executable(fs.stem(source), source, dependencies: libs['libaccel'])
  endforeach
endif
