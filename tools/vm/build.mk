# SPDX-License-Identifier: MIT

VM_COMMON := $(wildcard tools/vm/common/*.c)
VM_HOST := $(VM_COMMON) $(wildcard tools/vm/host/*.c tools/vm/host/supervisor/*.c)
VM_GUEST := $(VM_COMMON) $(wildcard tools/vm/guest/*.c)

$(eval $(call program,$(ACCEL_VM),$(VM_HOST) $(CLI_SOURCES),,-ljansson -lkmod))
$(call objects,tools/vm/host/module.c): | $(call packages,vm)

# The guest's init runs before there is a C library to load, and so cannot have
# the sanitizers or the user's flags that other programs get.
$(VM_DIR)/init: $(VM_GUEST) $(wildcard tools/vm/common/*.h tools/vm/guest/*.h) \
		| $(call packages,build)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(QNPU_CPPFLAGS) -std=gnu11 -O2 $(WARNINGS) $(if $(WERROR),-Werror) \
		-static -s -o $@ $(VM_GUEST)

ALL += $(ACCEL_VM) $(VM_DIR)/init
