# SPDX-License-Identifier: MIT
#
# The tests of accel-llm.

llm = $(wildcard $(1:%=tools/llm/%.c))
$(call objects,$(wildcard tests/llm/*.c)): EXTRA_CFLAGS += $(LLM_CFLAGS)

$(eval $(call program,$(BUILD)/tests/llm-sampler,tests/llm/test_sampler.c \
	$(call llm,sampler util/memory),,-lcmocka -lglib-2.0))
HOST_TESTS += $(BUILD)/tests/llm-sampler

LLM_SLOW_TESTS := tests/llm/test_upstream.py tests/llm/test_gpt2_figures.py
PYTESTS += $(filter-out $(LLM_SLOW_TESTS),$(wildcard tests/llm/test_*.py))
ALL_PYTESTS += $(LLM_SLOW_TESTS)
TEST_DEPS += $(ACCEL_LLM) $(VM)

llm_fuzzer = $(call fuzzer,$(1),tests/llm/fuzz_$(1).c tests/llm/fuzz.c \
	tools/common/text.c $(call llm,util/* $(2)),$(3),$(LLM_LIBS))
$(eval $(call llm_fuzzer,config,model/config model/decoding model/*keys model/rope model/network model/quantize,$(LIBACCEL)))
$(eval $(call llm_fuzzer,safetensors,model/safetensors))
$(eval $(call llm_fuzzer,tokenizer,model/keys tokenizer/*))
