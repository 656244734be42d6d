# SPDX-License-Identifier: MIT

PYTESTS += $(addprefix tests/vm/test_,command.py files.py lifetime.py setup.py usage.py)
TEST_DEPS += $(VM)

ALL_PYTESTS += $(addprefix tests/vm/test_,kernels.py machine.py)
RELEASE_PYTESTS += $(addprefix tests/vm/test_,kvm.py posix.py)
ALL_TEST_DEPS += $(call guest,debug) $(call guest,7) $(call qemu,11)

$(eval $(call fuzzer,vm_channel,tests/vm/fuzz_vm_channel.c tools/vm/host/console.c \
	$(VM_COMMON),,))
