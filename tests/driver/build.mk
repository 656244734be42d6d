# SPDX-License-Identifier: MIT
#
# The driver's tests. They run in a guest and use no library of ours.

DRIVER_TESTS := $(BUILD)/tests/driver
DRIVER_TEST_SOURCES := $(filter-out %/cmocka32.c,$(sort $(wildcard tests/driver/*.c)))

$(eval $(call program,$(DRIVER_TESTS),$(DRIVER_TEST_SOURCES),,-lcmocka))
$(call objects,$(DRIVER_TEST_SOURCES)): | $(call packages,test)

$(DRIVER_TESTS)32: $(wildcard tests/driver/*.[ch] include/qnpu/*.h include/uapi/drm/*.h) \
		| $(call packages,build test test32)
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -m32 -static $(QNPU_CPPFLAGS) $(QNPU_CFLAGS) -O1 -o $@ $(filter %.c,$^)

GUEST_TESTS += $(DRIVER_TESTS)
ALL_PYTESTS += tests/driver/test_boots.py
# One suite each, so that each has the runner's whole time limit.
RELEASE_PYTESTS += $(shell sed -n \
	's|^def \(test_[a-z0-9_]*\).*|tests/driver/test_release.py::\1|p' \
	tests/driver/test_release.py)
DRIVER_TEST_DEPS := $(DRIVER_TESTS) $(call guest,6.12) $(call guest,debug) \
	$(call guest,7) $(call qemu,10.0) $(call qemu,11)
ALL_TEST_DEPS += $(DRIVER_TEST_DEPS) $(DRIVER_TESTS)32 $(BUILD)/tests/qtest
RELEASE_TEST_DEPS += $(DRIVER_TEST_DEPS)

# Each target below takes KERNEL, KDIR, MODULE, QEMU_SERIES, IOMMU=1, CPUS=N,
# DEVICE=N, BITS=32 and SEED=N. test-driver also takes FILTER=REGEX and TIERS.
TIERS ?= quick,slow,$(if $(filter debug,$(KERNEL)),debug,hotplug)
small_if_debug := $(if $(filter debug,$(KERNEL)),--set hbm-size=512M)

# $(call run_driver_tests,MORE OPTIONS OF ACCEL-VM)
run_driver_tests = $(Q)$(ACCEL_VM) $(VM_FLAGS) --devices 2 --fail-on-report $(1) \
	$(if $(IOMMU),--iommu) $(if $(CPUS),--cpus $(CPUS)) -- $(DRIVER_TESTS)$(BITS:64=) \
	--device $(or $(DEVICE),0) --seed $(or $(SEED),1)

.PHONY: test-driver soak test-removal fuzz-ioctls
test-driver soak test-removal fuzz-ioctls: $(DRIVER_TESTS)$(BITS:64=) $(VM)

# vfio-pci maps the whole HBM BAR, and KASAN shadows an eighth of that.
test-driver:
	$(call run_driver_tests,$(if $(findstring iommu,$(TIERS)),$(small_if_debug))) \
		--tiers $(TIERS) '$(FILTER)'

# What a stress run does to files is of no use to the host.
scratch := --scratch /tmp --scratch /var/tmp --scratch "$$HOME"

soak:
	$(call run_driver_tests,$(scratch)) --tiers stress --seconds $(or $(SECONDS),600) ^soak/

test-removal:
	$(run_driver_tests) --tiers stress --rounds $(or $(ROUNDS),100) ^rounds/

fuzz-ioctls:
	$(call run_driver_tests,$(scratch)) --tiers stress --seconds $(or $(SECONDS),600) ^fuzz/
