# SPDX-License-Identifier: MIT
#
# The targets that run a model or a framework, and what they download.

.PHONY: run run-sim fetch-model llama gguf serve torch cluster cluster-down cluster-parts

# These reach the command through the environment, so that neither make nor the shell expands
# anything in them.
run run-sim fetch-model: export RUN_MODEL := $(or $(value MODEL),openai-community/gpt2)
run run-sim: export RUN_PROMPT := $(or $(value PROMPT),The best way to test a device driver is)
run run-sim: export RUN_TOKENS := $(or $(value TOKENS),32)
run run-sim: export RUN_DTYPE := $(value DTYPE)
generate = $(BIN)/accel-llm generate --model "$$RUN_MODEL" --prompt "$$RUN_PROMPT" \
	--tokens "$$RUN_TOKENS" $${RUN_DTYPE:+--dtype "$$RUN_DTYPE"} --echo

run: fetch-model $(VM)
	ACCEL_BACKEND=drm $(ACCEL_VM) $(VM_FLAGS) -- $(generate)
run-sim: fetch-model
	ACCEL_BACKEND=sim $(generate)
# The guest has no network, but it sees the host's cache.
fetch-model: $(BIN)/accel-llm
	$< fetch --if-missing -- "$$RUN_MODEL" >/dev/null

# llama.cpp. Download stamps are in the cache, so that they are deleted with it.
LLAMA_SOURCE := $(QNPU_CACHE)/llama/version
ONEDNN := $(QNPU_CACHE)/conda/onednn/.specs
$(filter-out $(wildcard $(LLAMA_SOURCE) $(ONEDNN)),$(LLAMA_SOURCE) $(ONEDNN)): FORCE
$(LLAMA_SOURCE):
	scripts/setup/llama
$(ONEDNN):
	scripts/setup/conda-env onednn 'onednn=3.*=omp*' >/dev/null

$(VM_DIR)/llama/libggml-qnpu.so: FORCE $(LLAMA_SOURCE) | $(TOOLCHAIN)
	$(MESON) integrations/ggml/$(@F).placed
$(VM_DIR)/llama/launcher: integrations/ggml/launcher $(LLAMA_SOURCE)
	install -D $< $@ && ln -sfn $(QNPU_CACHE)/llama $(@D)/upstream
LLAMA := $(addprefix $(BIN)/llama-,bench cli completion perplexity quantize server) $(BIN)/test-backend-ops
llama: $(LLAMA)
$(LLAMA): | $(VM_DIR)/llama/launcher $(VM_DIR)/llama/libggml-qnpu.so
	mkdir -p $(@D) && ln -sf ../lib/qnpu/llama/launcher $@

# A command that prints the path of MODEL as a GGUF file of TYPE.
gguf_path = scripts/setup/gguf $(BIN) "$$SERVE_MODEL" $(TYPE)
export SERVE_MODEL := $(value MODEL)
gguf: llama
	$(gguf_path)
serve: llama $(VM)
	model=$$($(gguf_path)) && exec integrations/ggml/serve $(BIN) "$$model" $(or $(PORT),8080) \
		'$(VM_FLAGS) $(VM_ARGS)' $(SERVE_ARGS)

# PyTorch.
TORCH := $(QNPU_CACHE)/conda/torch
$(TORCH)/.ready: scripts/setup/torch
	scripts/setup/torch >/dev/null && touch $@
$(VM_DIR)/torch/launcher: integrations/torch/launcher $(TORCH)/.ready $(wildcard include/accel/*.h \
		$(addprefix integrations/torch/,*.py *.toml meson.build qnpu_torch/*.py qnpu_torch/*/*.py))
	rm -rf $(@D) && mkdir -p $(@D)
	PATH=$(TORCH)/bin:$$PATH $(TORCH)/bin/python -m pip install --quiet --no-index --no-deps --no-build-isolation \
		--root-user-action=ignore -Cbuild-dir=$(abspath $(BUILD))/torch --target $(@D)/packages integrations/torch/
	ln -s $(TORCH) $(@D)/upstream && install $< $@
torch: $(BIN)/accel-python
$(BIN)/accel-python: $(VM_DIR)/torch/launcher | $(BUILD)/lib/libaccel.so
	mkdir -p $(@D) && ln -sf ../lib/qnpu/torch/launcher $@

# Kubernetes.
$(BIN)/accel-cluster: meson.build
	mkdir -p $(@D) $(VM_DIR)/cluster
	bash -c '. packaging/lib.sh; echo "$$VERSION"' >$(VM_DIR)/cluster/version
	ln -sfr integrations/kubernetes/cluster/main.py $@
$(VM_DIR)/cluster/images.tar: integrations/kubernetes/images.py $(BUILD)/lib/libaccel.so \
		$(addprefix $(BIN)/accel-,bench device-plugin smi) \
		$(addprefix $(VM_DIR)/llama/,launcher libggml-qnpu.so) | $(call packages,cluster)
	mkdir -p $(@D) && $(PYTHON) $< $(BUILD) $@
# This always runs, since the cache may have been deleted. It is quick otherwise.
cluster-parts: $(BIN)/accel-cluster $(VM_DIR)/cluster/images.tar $(VM) llama $(call packages,cluster)
	scripts/setup/kubernetes $(VM_DIR)/cluster
cluster: cluster-parts
	model=$$($(gguf_path)) && $(BIN)/accel-cluster up --model "$$model" -- $(VM_FLAGS) $(VM_ARGS)
cluster-down: $(BIN)/accel-cluster
	$< down
