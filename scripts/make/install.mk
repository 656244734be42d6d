# SPDX-License-Identifier: MIT
#
# Installing, and all that a release is made of. See docs/install.md and docs/releasing.md.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

.PHONY: vm-images install uninstall deb patches test-fresh
vm-images: $(VIRTIOFSD) $(call qemu,10.0) $(call guest,6.12) | $(call packages,guest qemu)

install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)
install: $(if $(filter 0,$(WITH_VM)),,vm-images) | $(TOOLCHAIN)
install uninstall:
	packaging/install $@ $(MESON_ARGS)
deb: vm-images | $(TOOLCHAIN) $(call packages,deb)
	packaging/deb $(BUILD)/deb
patches: | $(call packages,patches)
	packaging/upstream/qemu $(BUILD)/patches $(if $(QEMU_TREE),'$(QEMU_TREE)')
	packaging/upstream/linux $(BUILD)/patches $(if $(LINUX_TREE),'$(LINUX_TREE)')
test-fresh: | $(call packages,fresh)
	scripts/fresh/try $(or $(SUITE),bookworm) $(or $(FRESH_TARGETS),run test)
