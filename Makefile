# SPDX-License-Identifier: MIT
#
# Each part of the tree says how it is built in its own build.mk.

VERSION := 0.1.0
BUILD ?= build
QNPU_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/qnpu
export QNPU_CACHE

# A user's text. From version 4.4 on, make would expand it for each $(shell).
unexport MODEL PROMPT TOKENS DTYPE

.DEFAULT_GOAL := all

include scripts/make/rules.mk
include $(wildcard scripts/make/setup.mk qemu-device/build.mk)
include $(wildcard libaccel/build.mk tools/*/build.mk examples/build.mk)
include $(wildcard integrations/*/build.mk scripts/silicon/build.mk)
include scripts/make/install.mk
include $(wildcard tests/*/build.mk)
include $(wildcard scripts/make/test.mk scripts/make/lint.mk)

.PHONY: all clean
all: $(ALL)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
