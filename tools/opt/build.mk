# SPDX-License-Identifier: MIT
#
# accel-opt, the compiler as a command.

ACCEL_OPT := $(BUILD)/bin/accel-opt

$(eval $(call program,$(ACCEL_OPT),$(wildcard tools/opt/*.c) \
	$(addprefix tools/common/,cli.c fail.c mesh.c simulate.c svg.c text.c),\
	$(LIBACCEL),-ljansson -lutf8proc))
ALL += $(ACCEL_OPT)
