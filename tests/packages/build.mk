# SPDX-License-Identifier: MIT

ALL_PYTESTS += $(addprefix tests/packages/test_,install.py metadata.py patches.py)
ALL_TEST_DEPS += $(INSTALLED) $(call packages,install-test patches)

RELEASE_PYTESTS += $(addprefix tests/packages/test_,debs.py patched_trees.py)
RELEASE_TEST_DEPS += $(INSTALLED) $(call packages,test deb fresh kernel patches qemu)
