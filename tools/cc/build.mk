# SPDX-License-Identifier: MIT
#
# accel-cc, and the files that it gives to clang.

ACCEL_CC := $(BUILD)/bin/accel-cc
TPC_SDK := $(addprefix $(TPC_DIR)/,crt.o flags kernel.ld $(TPC_HEADERS))

$(TPC_DIR)/include/%: include/%
	$(Q)install -D -m 644 $< $@
$(TPC_DIR)/flags $(TPC_DIR)/kernel.ld: $(TPC_DIR)/%: $(TPC_CRT)/%
	$(Q)install -D -m 644 $< $@

# The recipe that builds a kernel file from its first prerequisite.
define build_kernel
$(call say,TPC,$<)
@mkdir -p $(@D)
$(Q)ASAN_OPTIONS=detect_leaks=0 $(if $(SANITIZE),setarch -R) $(ACCEL_CC) -o $@ $<
endef

$(eval $(call program,$(ACCEL_CC),$(wildcard tools/cc/*.c) $(CLI_SOURCES),,\
	-ldw -lelf -lxxhash))
$(ACCEL_CC): | $(TPC_SDK)
ALL += $(ACCEL_CC)
