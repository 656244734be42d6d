# SPDX-License-Identifier: MIT
#
# Compiler flags, and the macros that each build.mk uses.

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
.DELETE_ON_ERROR:
.SECONDARY:

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-6s %s\n' '$(1)' '$(2)')

DRM_INCLUDE ?= /usr/include/libdrm
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wundef -Wwrite-strings \
	-Wmissing-prototypes -Wstrict-prototypes -Wno-unused-parameter \
	-Wno-missing-field-initializers

# A newer compiler's warnings must not stop a user's build, so they are errors
# only with WERROR=1, which `make lint` sets.
sanitize := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
QNPU_CPPFLAGS := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Iinclude -Iinclude/uapi \
	-isystem $(DRM_INCLUDE) -DQNPU_VERSION='"$(VERSION)"'
QNPU_CFLAGS := -std=gnu11 -fPIC -pthread -ffp-contract=off $(WARNINGS) \
	$(if $(WERROR),-Werror) $(sanitize)
QNPU_LDFLAGS := -pthread -Wl,--as-needed $(sanitize)

# $(call packages,GROUP...): a prerequisite that installs the Debian packages
# listed in scripts/setup/packages/GROUP.txt.
packages = $(1:%=$(BUILD)/stamps/packages-%)

$(BUILD)/stamps/packages-%: scripts/setup/packages/%.txt
	$(Q)scripts/setup/install-packages $*
	@mkdir -p $(@D) && touch $@

# $(call objects,SOURCE...): the object files of C sources. Set EXTRA_CFLAGS
# on them for flags of their own.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

compile_flags = $(QNPU_CPPFLAGS) $(CPPFLAGS) $(QNPU_CFLAGS) $(CFLAGS) \
	$(EXTRA_CFLAGS)

# With TIDY=1, clang-tidy sees each file with the flags that it is built with.
$(BUILD)/obj/%.o: %.c $(if $(TIDY),.clang-tidy) | $(call packages,build)
	$(call say,$(if $(TIDY),LINT,CC),$<)
	@mkdir -p $(@D)
	$(if $(TIDY),$(Q)scripts/clang-tidy $< $(compile_flags))
	$(Q)$(CC) $(compile_flags) -MMD -MP -c -o $@ $<

CLI_SOURCES := tools/common/cli.c tools/common/fail.c
CHIP := $(BUILD)/lib/libqnpu-chip.a
LIBACCEL := $(BUILD)/lib/libaccel.so

# $(eval $(call program,OUTPUT,SOURCES,BUILT LIBRARIES,SYSTEM LIBRARIES))
# OUTPUT lies one folder below $(BUILD), so that it finds libaccel in ../lib.
define program
OBJECTS += $(call objects,$(2))
PROGRAMS += $(1)
$(1): $(call objects,$(2)) $(3)
	$$(call say,LINK,$$@)
	@mkdir -p $$(@D)
	$$(Q)$$(CC) $$(QNPU_LDFLAGS) $$(LDFLAGS) -Wl,-rpath,'$$$$ORIGIN/../lib' \
		-o $$@ $(call objects,$(2)) $(3) $(4) -lm
endef

# $(eval $(call fuzzer,NAME,SOURCES,BUILT LIBRARIES,SYSTEM LIBRARIES))
# A libFuzzer target, for `make fuzz`. FUZZ_ARGS_NAME may hold its further
# arguments, such as a folder of seeds.
define fuzzer
FUZZERS += $(1)
$(call program,$(BUILD)/fuzzers/$(1),$(2),$(3),-fsanitize=fuzzer $(4))
endef
