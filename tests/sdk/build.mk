# SPDX-License-Identifier: MIT
#
# accel-cc, the kernels' runtime and the tutorial.

sdk_sources := $(wildcard tests/sdk/kernels/*.c)
sdk_kernels := $(sdk_sources:tests/sdk/kernels/%.c=$(BUILD)/tests/%.tpc)
TPC_SOURCES += $(sdk_sources)

# accel-cc leaves its few strings for exit() to free.
$(BUILD)/tests/%.tpc: tests/sdk/kernels/%.c $(wildcard tests/sdk/kernels/*.h) \
		$(ACCEL_CC) $(TPC_SDK)
	$(build_kernel)

$(eval $(call program,$(BUILD)/tests/sdk-runtime,tests/sdk/runtime.c \
	tests/support/device.c tests/support/numbers.c,$(LIBACCEL),-lcmocka))
$(BUILD)/tests/sdk-runtime: | $(sdk_kernels)
HOST_TESTS += $(BUILD)/tests/sdk-runtime
GUEST_TESTS += $(BUILD)/tests/sdk-runtime
PYTESTS += tests/sdk

$(call objects,tests/sdk/fuzz_kernel.c): EXTRA_CFLAGS += -Ilibaccel
$(eval $(call fuzzer,kernel-file,tests/sdk/fuzz_kernel.c libaccel/runtime/kernel.c \
	libaccel/util/error.c libaccel/util/file.c libaccel/util/os.c,,-lxxhash))
FUZZ_ARGS_kernel-file := -seed_inputs=tests/sdk/format-1.tpc
