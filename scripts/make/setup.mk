# SPDX-License-Identifier: MIT
#
# QEMU, the guest's kernels and the module. docs/setup.md describes them.

QEMU_SERIES ?= 10.0
KERNEL ?= 6.12
KERNELS := 6.12 7 debug
ifeq ($(filter $(KERNEL),$(KERNELS)),)
$(error unknown KERNEL '$(KERNEL)'; choose one of: $(KERNELS))
endif

# accel-vm looks here, relative to itself.
VM_DIR := $(BUILD)/lib/qnpu
ACCEL_VM := $(BIN)/accel-vm
files_under = $(sort $(shell find $(1) 2>/dev/null))

# $(call qemu,SERIES): the QEMU binary.
qemu = $(VM_DIR)/qemu-$(1)/qemu-system-x86_64
QEMU := $(call qemu,$(QEMU_SERIES))

$(call qemu,%): $(call files_under,qemu-device include/qnpu scripts/setup/qemu*) \
		| $(call packages,qemu)
	scripts/setup/qemu $* $(@D)
	touch $@

VIRTIOFSD := $(VM_DIR)/virtiofsd/virtiofsd
$(VIRTIOFSD): scripts/setup/virtiofsd | $(call packages,guest)
	scripts/setup/virtiofsd $(@D)
	touch $@

# $(call kdir,KERNEL): its headers. $(call guest,KERNEL): a prerequisite that
# makes it ready to boot, with its module.
kdir = $(QNPU_CACHE)/kernel-$(1)/build
guest = $(VM_DIR)/kernel-$(1)/modules/modules.dep

# These stamps are in the cache, so that they are deleted with it.
kernel_stamp = $(QNPU_CACHE)/kernel-$(1)/ready
kernel_stamps := $(foreach name,$(KERNELS),$(call kernel_stamp,$(name)))
$(filter-out $(wildcard $(kernel_stamps)),$(kernel_stamps)): FORCE
$(call kernel_stamp,debug): tools/vm/guest.config scripts/setup/debug.config \
	| $(call packages,kernel)
$(call kernel_stamp,%): scripts/setup/modules.txt | $(call packages,guest)
	scripts/setup/kernel $*
	touch $@

MODULE_SOURCES := $(call files_under,Kbuild kmod include/qnpu include/uapi)
build_module = scripts/setup/module $(1) $(2) $(if $(WERROR),KCFLAGS=-Werror) \
	$(KBUILD_ARGS)

$(VM_DIR)/kernel-%/qnpu.ko: $(MODULE_SOURCES) $(call kernel_stamp,%) \
		$(if $(KBUILD_ARGS),FORCE)
	$(call build_module,$(call kdir,$*),$(@D))
	touch $@

$(call guest,%): $(call kernel_stamp,%) scripts/setup/guest $(VM_DIR)/kernel-%/qnpu.ko
	scripts/setup/guest $* $(VM_DIR)/kernel-$*

# VM is all that accel-vm needs to boot, and VM_FLAGS are its options for the
# KERNEL, KDIR, MODULE and QEMU_SERIES that make was given.
VM := $(ACCEL_VM) $(VIRTIOFSD) $(QEMU)
VM_FLAGS := --qemu $(QEMU_SERIES)

ifdef KDIR
# Only Kbuild knows whether someone else's tree has changed.
BUILT_MODULE := $(VM_DIR)/kdir$(realpath $(KDIR))/qnpu.ko
$(BUILT_MODULE): FORCE | $(call packages,guest)
	$(call build_module,$(KDIR),$(@D))
VM += $(if $(MODULE),,$(BUILT_MODULE))
VM_FLAGS += --kdir $(KDIR)
else
BUILT_MODULE := $(VM_DIR)/kernel-$(KERNEL)/qnpu.ko
VM += $(call guest,$(KERNEL))
VM_FLAGS += --kernel $(KERNEL)
endif
VM_FLAGS += $(if $(MODULE),--module $(MODULE))

.PHONY: vm qemu module doctor
vm: $(VM)
qemu: $(QEMU)
module: $(BUILT_MODULE)

doctor:
	scripts/setup/doctor
