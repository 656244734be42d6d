# SPDX-License-Identifier: MIT
#
# Installing, and all that a release is made of. See docs/install.md and
# docs/releasing.md.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
SUITE ?= bookworm
FRESH_TARGETS ?= run test

# The commands that are scripts need the checkout, and are not among PROGRAMS.
INSTALLED_COMMANDS := $(sort $(filter $(BUILD)/bin/%,$(PROGRAMS)))
INSTALLED := $(LIBACCEL) $(INSTALLED_COMMANDS) $(TPC_SDK) $(VM_DIR)/init $(VIRTIOFSD) \
	$(call qemu,10.0) $(call guest,6.12)

packaging = BUILD=$(abspath $(BUILD)) VERSION=$(VERSION) \
	COMMANDS='$(notdir $(INSTALLED_COMMANDS))' packaging/$(1)

.PHONY: install uninstall deb patches test-fresh
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)
install: $(INSTALLED) | $(call packages,guest qemu)
install uninstall:
	$(Q)$(call packaging,install) $@

deb: $(INSTALLED) | $(call packages,guest qemu deb)
	$(Q)$(call packaging,deb) $(BUILD)/deb

patches: | $(call packages,patches)
	$(Q)packaging/upstream/qemu $(BUILD)/patches $(if $(QEMU_TREE),'$(QEMU_TREE)')
	$(Q)packaging/upstream/linux $(BUILD)/patches $(if $(LINUX_TREE),'$(LINUX_TREE)')

test-fresh: | $(call packages,fresh)
	$(Q)scripts/fresh/try $(SUITE) $(FRESH_TARGETS)
