# SPDX-License-Identifier: MIT

CHIP_RIG := $(addprefix tests/chip/,peer.c rig.c rig_jobs.c rig_memory.c)
CHIP_SUITES := control conv dma faults jobs links mme mmu scalar scheduler sparse timing tpc
CHIP_TESTS := $(CHIP_SUITES:%=$(BUILD)/tests/chip-%)

$(foreach name,$(CHIP_SUITES),$(eval $(call program,$(BUILD)/tests/chip-$(name),\
	tests/chip/$(name).c $(CHIP_RIG) tests/support/numbers.c,$(CHIP),-lcmocka)))
HOST_TESTS += $(CHIP_TESTS)

# Packets are written with their leading fields only; the rest are zero.
$(call objects,$(wildcard tests/chip/*.c)): \
	EXTRA_CFLAGS += -Wno-missing-field-initializers
# Its reference is the host's own unit, in each rounding mode.
$(call objects,tests/chip/scalar.c): EXTRA_CFLAGS += -frounding-math

CHIP_FUZZERS := frames packets registers tpc
$(foreach name,$(CHIP_FUZZERS),$(eval $(call fuzzer,chip-$(name),\
	tests/chip/fuzz_$(name).c tests/chip/fuzz.c $(CHIP_RIG),$(CHIP))))
# A few packets take hundreds of choices, so inputs are long from the start.
chip_fuzz_args := -len_control=0 -max_len=512
$(foreach name,$(CHIP_FUZZERS),$(eval FUZZ_ARGS_chip-$(name) := $(chip_fuzz_args)))

# `make coverage`: the lines of qemu-device/chip that its tests and fuzzers
# reach. The fuzzers also start from what `make fuzz` has found.
coverage_flags := -fprofile-instr-generate -fcoverage-mapping \
	-fsanitize=fuzzer-no-link
coverage_dir := $(BUILD)/coverage
coverage_tests := $(CHIP_SUITES:%=$(coverage_dir)/tests/chip-%)
coverage_fuzzers := $(CHIP_FUZZERS:%=$(coverage_dir)/fuzzers/chip-%)
coverage_data = $(coverage_dir)/tests/chip-control \
	-instr-profile $(coverage_dir)/all.profdata qemu-device/chip

ifdef COVERAGE
$(call objects,$(wildcard qemu-device/chip/*/*.c)): EXTRA_CFLAGS += $(coverage_flags)
QNPU_LDFLAGS += $(coverage_flags)
endif

.PHONY: coverage
coverage: export LLVM_PROFILE_FILE = $(abspath $(coverage_dir))/runs/%p.profraw
coverage: | $(call packages,build test fuzz coverage)
	$(Q)$(MAKE) BUILD=$(coverage_dir) COVERAGE=1 CC=clang CFLAGS=-O1 \
		$(coverage_tests) $(coverage_fuzzers)
	$(Q)rm -rf $(coverage_dir)/runs
	$(Q)mkdir -p $(CHIP_FUZZERS:%=$(BUILD)/fuzz/fuzzers/chip-%-corpus)
	$(Q)scripts/run-tests $(addprefix --host ,$(coverage_tests)) \
		--fuzz-seconds $(FUZZ_SECONDS) $(foreach name,$(CHIP_FUZZERS),--fuzz \
		'$(coverage_dir)/fuzzers/chip-$(name) $(chip_fuzz_args) $(BUILD)/fuzz/fuzzers/chip-$(name)-corpus')
	$(Q)llvm-profdata merge -o $(coverage_dir)/all.profdata $(coverage_dir)/runs/*
	$(Q)llvm-cov show $(coverage_data) > $(coverage_dir)/lines.txt
	$(Q)llvm-cov report -show-region-summary=false $(coverage_data)
	@echo "Each line's count is in $(coverage_dir)/lines.txt"
