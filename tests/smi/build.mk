# SPDX-License-Identifier: MIT
#
# accel-smi, and libaccel's readings.

SMI_LOAD := $(BUILD)/tests/smi-load
$(eval $(call program,$(SMI_LOAD),tests/smi/load.c,$(LIBACCEL),))

$(eval $(call program,$(BUILD)/tests/smi-monitor,tests/smi/monitor.c \
	tests/support/device.c tests/support/numbers.c,$(LIBACCEL),-lcmocka))
HOST_TESTS += $(BUILD)/tests/smi-monitor
GUEST_TESTS += $(BUILD)/tests/smi-monitor

$(eval $(call program,$(BUILD)/tests/smi-tls,tests/smi/tls.c tools/smi/tls.c \
	tools/common/fail.c,,-lcmocka -lgnutls))
HOST_TESTS += $(BUILD)/tests/smi-tls

PYTESTS += $(addprefix tests/smi/test_,coredump.py commands.py devices.py)
TEST_DEPS += $(ACCEL_SMI) $(SMI_LOAD)
ALL_PYTESTS += $(addprefix tests/smi/test_,prometheus.py containers.py)
ALL_TEST_DEPS += $(ACCEL_SMI) $(SMI_LOAD) $(EXAMPLES) $(call packages,test operations)

$(eval $(call fuzzer,coredump,tests/smi/fuzz_coredump.c tools/smi/dump.c tools/smi/dump_print.c,,-ljansson))
