# SPDX-License-Identifier: MIT
#
# accel-prof, the profiler.

ACCEL_PROF := $(BUILD)/bin/accel-prof
PROF_SOURCES := $(wildcard tools/prof/*.c) $(addprefix tools/common/,cli.c fail.c plot.c svg.c text.c)

$(eval $(call program,$(ACCEL_PROF),$(PROF_SOURCES),,-ljansson -lutf8proc))
ALL += $(ACCEL_PROF)
