# SPDX-License-Identifier: MIT
#
# The test targets. Each tests/*/build.mk adds its suites to these lists:
#
#   HOST_TESTS     TAP programs for the sim backend; test-all adds sanitizers
#   GUEST_TESTS    TAP programs that share one boot of a VM with two devices
#   SCRIPT_TESTS   other TAP programs, run on the host
#   PYTESTS        files or folders for pytest
#   TEST_DEPS      what they need built
#
# The last three have twins with the prefixes ALL_ and RELEASE_.

FUZZ_SECONDS ?= 15

run_tests = BUILD=$(abspath $(BUILD)) scripts/run-tests \
	$(if $(ONLY),--only '$(ONLY)') $(if $(JOBS),--jobs $(JOBS)) \
	--vm '$(ACCEL_VM) $(VM_FLAGS)'
suites = $(addprefix --script ,$($(1)SCRIPT_TESTS)) \
	$(addprefix --pytest ,$($(1)PYTESTS))

.PHONY: test test-host test-all test-release fuzz host-tests fuzzers
host-tests: $(HOST_TESTS)
fuzzers: $(FUZZERS:%=$(BUILD)/fuzzers/%)

$(HOST_TESTS) $(GUEST_TESTS) $(filter $(BUILD)/obj/tests/%,$(OBJECTS)): \
	| $(call packages,test)

test: all $(VM) $(HOST_TESTS) $(GUEST_TESTS) $(TEST_DEPS) | $(call packages,test)
	$(Q)$(run_tests) $(addprefix --guest ,$(GUEST_TESTS)) $(call suites,) \
		$(addprefix --host ,$(HOST_TESTS))

test-host: $(HOST_TESTS)
	$(Q)$(run_tests) $(addprefix --host ,$(HOST_TESTS))

# Each variant is a whole build in a folder of its own.
variant_asan := SANITIZE=address,undefined CFLAGS='-O1 -g1' host-tests
variant_tsan := SANITIZE=thread CFLAGS='-O1 -g1' host-tests
variant_fuzz := SANITIZE=address,undefined CC=clang \
	CFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link' fuzzers

.PHONY: build-asan build-tsan build-fuzz
build-asan build-tsan build-fuzz: build-%: | $(call packages,build test fuzz)
	$(Q)$(MAKE) BUILD=$(BUILD)/$* $(variant_$*)

sanitized = $(foreach variant,asan tsan,\
	$(addprefix --host ,$(HOST_TESTS:$(BUILD)/%=$(BUILD)/$(variant)/%)))
fuzz_runs = --fuzz-seconds $(1) $(foreach name,$(FUZZERS),\
	--fuzz '$(BUILD)/fuzz/fuzzers/$(name) $(FUZZ_ARGS_$(name))')

fuzz: build-fuzz
	$(Q)$(run_tests) $(call fuzz_runs,$(FUZZ_SECONDS))

test-all: all $(VM) $(ALL_TEST_DEPS) build-asan build-tsan build-fuzz
	$(Q)$(run_tests) $(call suites,ALL_) $(sanitized) \
		$(call fuzz_runs,$(FUZZ_SECONDS))

test-release: all $(VM) $(RELEASE_TEST_DEPS) build-fuzz
	$(Q)$(run_tests) $(call suites,RELEASE_) $(call fuzz_runs,600)
