# SPDX-License-Identifier: MIT
#
# libaccel.so, with the chip inside it for the sim backend.

LIBACCEL_SONAME := libaccel.so.0
LIBACCEL_SOURCES := $(wildcard $(addprefix libaccel/, \
	backend/*.c capture/*.c collective/*.c monitor/*.c runtime/*.c util/*.c \
	compiler/*.c compiler/*/*.c compiler/*/*/*.c))
LIBACCEL_OBJECTS := $(call objects,$(LIBACCEL_SOURCES))
LIBACCEL_LIBS := -ldrm -lxxhash -lm

include $(wildcard libaccel/kernels/build.mk)

OBJECTS += $(LIBACCEL_OBJECTS)
$(LIBACCEL_OBJECTS): EXTRA_CFLAGS += -Ilibaccel -fno-semantic-interposition
$(BUILD)/obj/libaccel/backend/%.o $(BUILD)/obj/libaccel/runtime/%.o: \
	EXTRA_CFLAGS += -Iqemu-device

# nodelete: the sim backend's threads may still run when a plugin is unloaded.
# build-id: the disk cache tells one build of the compiler from another by it.
# clang leaves a sanitizer's symbols for the program to define.
$(BUILD)/lib/$(LIBACCEL_SONAME): $(LIBACCEL_OBJECTS) $(CHIP) libaccel/libaccel.map
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -shared $(QNPU_LDFLAGS) $(LDFLAGS) -Wl,-soname,$(@F) \
		-Wl,--version-script,libaccel/libaccel.map -Wl,-Bsymbolic-functions \
		-Wl,--build-id=sha1 \
		-Wl,-z,nodelete $(if $(SANITIZE),,-Xlinker --no-undefined) \
		-o $@ $(LIBACCEL_OBJECTS) $(CHIP) $(LIBACCEL_LIBS)

$(LIBACCEL): $(BUILD)/lib/$(LIBACCEL_SONAME)
	$(Q)ln -sf $(<F) $@

ALL += $(LIBACCEL)

API_REFERENCE := $(BUILD)/doc/api.md
$(API_REFERENCE): scripts/api_reference.py $(wildcard include/accel/*.h) | $(call packages,test)
	$(call say,DOC,$@)
	@mkdir -p $(@D)
	$(Q)/usr/bin/python3 $< include/accel >$@

.PHONY: api-reference
api-reference: $(API_REFERENCE)
