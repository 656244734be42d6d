# SPDX-License-Identifier: MIT
#
# Installs and downloads what a target needs, and has Meson build it. See docs/building.md.

BUILD ?= build
QNPU_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/qnpu
export BUILD QNPU_CACHE
# A user's text. From version 4.4 on, make would expand it for each $(shell).
unexport MODEL PROMPT TOKENS DTYPE

MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(V),,--silent) \
	$(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all api-reference docs-ops clean FORCE

BIN := $(BUILD)/bin
PYTHON := /usr/bin/python3 -B
# $(call packages,GROUP...): installs the Debian packages in scripts/setup/packages/GROUP.txt.
packages = $(1:%=$(BUILD)/stamps/packages-%)
TOOLCHAIN := $(call packages,build)
# Follow this with Meson's targets. A file that is copied into bin or lib is NAME.placed there.
MESON = scripts/meson/build $(BUILD) $(MESON_ARGS)

all: | $(TOOLCHAIN)
	$(MESON) programs
$(BIN)/accel-%: FORCE | $(TOOLCHAIN)
	$(MESON) tools/accel-$*.placed
$(BUILD)/lib/libaccel.so: FORCE | $(TOOLCHAIN)
	$(MESON) libaccel/libaccel.placed
$(BUILD)/examples/%: FORCE | $(TOOLCHAIN)
	$(MESON) examples/$*
api-reference: | $(TOOLCHAIN)
	$(MESON) packaging/api.md.placed
docs-ops: $(BIN)/accel-opt
	sed -i '/^| Op |/,$$d' docs/ops.md && $< --list-ops >>docs/ops.md
$(call packages,%): scripts/setup/packages/%.txt
	scripts/setup/install-packages $*
	mkdir -p $(@D) && touch $@

# A cluster's lock is among what would go, so it could not be found again.
clean: $(if $(wildcard $(BUILD)/cluster),cluster-down)
	rm -rf $(BUILD)

include $(addprefix scripts/make/,setup.mk run.mk install.mk test.mk lint.mk)
