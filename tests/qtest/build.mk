# SPDX-License-Identifier: MIT
#
# The PCI device with no guest. QNPU_QEMU in the environment names another QEMU.

QTEST := $(BUILD)/tests/qtest
QTEST_SOURCES := $(wildcard tests/qtest/*.c) tests/driver/packets.c \
	tests/driver/suite.c

$(eval $(call program,$(QTEST),$(QTEST_SOURCES),,-lcmocka -ljansson))
$(call objects,$(QTEST_SOURCES)): | $(call packages,test)
$(call objects,tests/qtest/qemu.c): EXTRA_CFLAGS := \
	-DQEMU_IN_BUILD='"$(patsubst $(BUILD)/%,%,$(call qemu,10.0))"'

SCRIPT_TESTS += $(QTEST)
TEST_DEPS += $(QTEST) $(call qemu,10.0)
ALL_PYTESTS += tests/qtest/test_overcommit.py
ALL_TEST_DEPS += $(QTEST) $(BUILD)/tests/chip-sparse

.PHONY: test-qtest
test-qtest: $(QTEST) $(QEMU)
	$(Q)QNPU_QEMU=$(QEMU) $(QTEST) '$(FILTER)'
