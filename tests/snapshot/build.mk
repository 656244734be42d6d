# SPDX-License-Identifier: MIT
#
# Snapshots: of a chip by itself, and of a whole VM.

snapshot_support := tests/snapshot/scene.c tests/snapshot/state.c $(CHIP_RIG)

$(eval $(call program,$(BUILD)/tests/snapshot-chip,tests/snapshot/test_chip.c \
	$(snapshot_support) tests/support/numbers.c,$(CHIP),-lcmocka))
$(call objects,tests/snapshot/test_chip.c): \
	EXTRA_CFLAGS += -DSNAPSHOT_TESTS='"$(CURDIR)/tests/snapshot"'
HOST_TESTS += $(BUILD)/tests/snapshot-chip

PYTESTS += tests/snapshot/test_save.py tests/snapshot/test_export_state.py
RELEASE_PYTESTS += tests/snapshot/test_first_release.py
ALL_PYTESTS += tests/snapshot/test_workloads.py tests/snapshot/test_faults.py
TEST_DEPS += $(VM) $(call qemu,10.0)
ALL_TEST_DEPS += $(call qemu,11)

$(eval $(call fuzzer,snapshot-chip,tests/snapshot/fuzz_chip.c tests/chip/fuzz.c \
	$(snapshot_support),$(CHIP)))
FUZZ_ARGS_snapshot-chip := -len_control=0 -max_len=24
$(eval $(call fuzzer,snapshot-file,tests/snapshot/fuzz_file.c $(VM_COMMON) \
	$(addprefix tools/vm/host/,commands.c description.c snapshot.c)))
