# SPDX-License-Identifier: MIT
#
# libaccel's runtime and command buffers, on both backends.

RUNTIME_SUPPORT := tests/runtime/jobs.c tests/support/device.c \
	tests/support/faults.c tests/support/numbers.c
RUNTIME_BOTH := buffers cmdbufs misuse mme streams
runtime_tests = $(1:%=$(BUILD)/tests/runtime-%)

$(foreach name,$(RUNTIME_BOTH) faults pauses scale sharing sim steady,\
	$(eval $(call program,$(call runtime_tests,$(name)),\
	tests/runtime/$(name).c $(RUNTIME_SUPPORT),$(LIBACCEL),-lcmocka)))
$(eval $(call program,$(call runtime_tests,range),\
	tests/runtime/range.c tests/support/numbers.c libaccel/util/range.c,,-lcmocka))
$(eval $(call program,$(call runtime_tests,policy),\
	tests/runtime/policy.c tests/support/numbers.c,,-lcmocka))

HOST_TESTS += $(call runtime_tests,$(RUNTIME_BOTH) faults pauses policy range sim)
GUEST_TESTS += $(call runtime_tests,$(RUNTIME_BOTH) sharing steady)
PYTESTS += tests/runtime/test_runtime.py
TEST_DEPS += $(EXAMPLES)
ALL_PYTESTS += tests/runtime/test_runtime_slow.py
ALL_TEST_DEPS += $(call runtime_tests,faults pauses scale)

$(call objects,tests/runtime/fuzz_sim_config.c tests/support/faults.c): \
	EXTRA_CFLAGS += -Ilibaccel -Iqemu-device
$(eval $(call fuzzer,sim_config,tests/runtime/fuzz_sim_config.c \
	libaccel/backend/sim-config.c libaccel/util/error.c,$(CHIP),))
FUZZ_ARGS_sim_config := -dict=tests/runtime/sim_config.dict
