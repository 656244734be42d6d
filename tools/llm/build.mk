# SPDX-License-Identifier: MIT
#
# accel-llm, and the targets that run a model.

ACCEL_LLM := $(BUILD)/bin/accel-llm
LLM_SOURCES := $(wildcard tools/llm/*.c tools/llm/*/*.c)
# libcurl is loaded at run time, when a download needs it.
LLM_LIBS := -lglib-2.0 -ljansson -lpcre2-8 -lutf8proc -lnettle -ldl
LLM_CFLAGS = -Itools/llm $(patsubst -I%,-isystem %,$(shell pkg-config --cflags glib-2.0))

$(call objects,$(LLM_SOURCES)): EXTRA_CFLAGS += $(LLM_CFLAGS)
$(eval $(call program,$(ACCEL_LLM),$(LLM_SOURCES) \
	$(addprefix tools/common/,cli.c fail.c libcurl.c mesh.c plot.c simulate.c svg.c text.c),\
	$(LIBACCEL),$(LLM_LIBS)))
ALL += $(ACCEL_LLM)

usual_model := openai-community/gpt2
usual_prompt := The best way to test a device driver is

# These reach the command through the environment, so that neither make nor the
# shell reads anything into them.
run run-sim fetch-model: export RUN_MODEL := $(or $(value MODEL),$(usual_model))
run run-sim: export RUN_PROMPT := $(or $(value PROMPT),$(usual_prompt))
run run-sim: export RUN_TOKENS := $(or $(value TOKENS),32)
run run-sim: export RUN_DTYPE := $(value DTYPE)

generate = $(ACCEL_LLM) generate --model "$$RUN_MODEL" --prompt "$$RUN_PROMPT" \
	--tokens "$$RUN_TOKENS" $${RUN_DTYPE:+--dtype "$$RUN_DTYPE"} --echo

.PHONY: run run-sim fetch-model
run: fetch-model $(VM)
	$(Q)ACCEL_BACKEND=drm $(ACCEL_VM) $(VM_FLAGS) -- $(generate)

run-sim: fetch-model
	$(Q)ACCEL_BACKEND=sim $(generate)

# The guest has no network, but it sees the host's cache.
fetch-model: $(ACCEL_LLM)
	$(Q)$(ACCEL_LLM) fetch --if-missing -- "$$RUN_MODEL" >/dev/null
