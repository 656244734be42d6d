# SPDX-License-Identifier: MIT

ACCEL_SMI := $(BUILD)/bin/accel-smi
SMI_SOURCES := $(wildcard tools/smi/*.c) \
	$(addprefix tools/common/,cli.c fail.c kube.c libcurl.c text.c)

$(eval $(call program,$(ACCEL_SMI),$(SMI_SOURCES),$(LIBACCEL),\
	-ldl -lgnutls -ljansson -lmicrohttpd -lutf8proc))
ALL += $(ACCEL_SMI)
