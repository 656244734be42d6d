# SPDX-License-Identifier: MIT
#
# The ggml backend, and Debian's llama.cpp to load it. See docs/llama.md.

LLAMA_UPSTREAM := $(QNPU_CACHE)/llama
LLAMA_LIBRARIES := $(LLAMA_UPSTREAM)/usr/lib/x86_64-linux-gnu
LLAMA_DIR := $(BUILD)/lib/qnpu/llama
GGML_BACKEND := $(LLAMA_DIR)/libggml-qnpu.so
GGML_OBJECTS := $(call objects,$(wildcard integrations/ggml/*.c integrations/ggml/ops/*.c))
GGML_KERNELS := $(wildcard integrations/ggml/kernels/*.c)
LLAMA_PROGRAMS := $(addprefix llama-,bench cli completion perplexity quantize server) \
	test-backend-ops
LLAMA := $(LLAMA_PROGRAMS:%=$(BUILD)/bin/%)

# The stamp is in the cache, so that it goes when that does.
llama_stamp := $(LLAMA_UPSTREAM)/version
$(filter-out $(wildcard $(llama_stamp)),$(llama_stamp)): FORCE
$(llama_stamp):
	$(Q)scripts/setup/llama

GGML_CFLAGS = -Iintegrations/ggml -isystem $(LLAMA_UPSTREAM)/usr/include \
	-DBUILT_FOR_GGML='"$(file <$(llama_stamp))"'

OBJECTS += $(GGML_OBJECTS)
TPC_SOURCES += $(GGML_KERNELS)
$(GGML_OBJECTS): private EXTRA_CFLAGS += $(GGML_CFLAGS) -fvisibility=hidden \
	-Wa,-I$(BUILD)/ggml
$(GGML_OBJECTS): $(llama_stamp)
$(call objects,integrations/ggml/kernels.c): \
	$(GGML_KERNELS:integrations/ggml/kernels/%.c=$(BUILD)/ggml/%.tpc)

$(BUILD)/ggml/%.tpc: integrations/ggml/kernels/%.c \
		$(wildcard integrations/ggml/kernels/*.h) $(ACCEL_CC) $(TPC_SDK)
	$(build_kernel)

$(GGML_BACKEND): $(GGML_OBJECTS) $(LIBACCEL)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) -shared $(QNPU_LDFLAGS) $(LDFLAGS) -Wl,-z,now,-rpath,'$$ORIGIN/../..' \
		-o $@ $^ $(LLAMA_LIBRARIES)/libggml-base.so.0 -lm

$(LLAMA_DIR)/launcher: integrations/ggml/launcher $(llama_stamp)
	$(Q)install -D $< $@
	$(Q)ln -sfn $(LLAMA_UPSTREAM) $(@D)/upstream

$(LLAMA): | $(LLAMA_DIR)/launcher $(GGML_BACKEND)
	@mkdir -p $(@D)
	$(Q)ln -sf ../lib/qnpu/llama/launcher $@

PORT ?= 8080

# A command that prints the path of MODEL as a GGUF file of TYPE.
gguf_path = scripts/setup/gguf $(BUILD)/bin "$$SERVE_MODEL" $(TYPE)
export SERVE_MODEL := $(value MODEL)

.PHONY: llama gguf serve
llama bench: $(LLAMA)

gguf: $(LLAMA)
	$(Q)$(gguf_path)

serve: $(LLAMA) $(VM)
	$(Q)model=$$($(gguf_path)) && \
		exec integrations/ggml/serve $(BUILD)/bin "$$model" $(PORT) \
		'$(VM_FLAGS) $(VM_ARGS)' $(SERVE_ARGS)
