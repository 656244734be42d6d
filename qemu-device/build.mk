# SPDX-License-Identifier: MIT
#
# The chip without QEMU, for the sim backend, tests and fuzzers.

CHIP_SOURCES := $(sort $(wildcard $(patsubst %,qemu-device/%/*.c,chip/* fabric simd)))
CHIP_OBJECTS := $(call objects,$(CHIP_SOURCES))
OBJECTS += $(CHIP_OBJECTS)
ALL += $(CHIP)

# libaccel links the archive and exports none of it.
$(CHIP_OBJECTS): EXTRA_CFLAGS += -fvisibility=hidden

$(CHIP): $(CHIP_OBJECTS)
	$(call say,AR,$@)
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) rcs $@ $^
