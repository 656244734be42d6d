# SPDX-License-Identifier: MIT
#
# The device plugin, and a cluster to run it in. See docs/kubernetes.md.

DEVICE_PLUGIN := $(BUILD)/bin/accel-device-plugin
PLUGIN_SOURCES := $(wildcard integrations/kubernetes/plugin/*.c)
KUBELET_API := $(BUILD)/obj/kubelet/kubelet.pb-c
PLUGIN_LIBS := -lnghttp2 -lprotobuf-c
PLUGIN_CFLAGS := -I. -isystem $(dir $(KUBELET_API))

$(KUBELET_API).c $(KUBELET_API).h &: integrations/kubernetes/plugin/kubelet.proto \
		| $(call packages,build)
	$(call say,PROTO,$<)
	@mkdir -p $(@D)
	$(Q)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(KUBELET_API).o: $(KUBELET_API).c
	$(Q)$(CC) -fPIC $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(call objects,$(PLUGIN_SOURCES)): private EXTRA_CFLAGS += $(PLUGIN_CFLAGS)
$(call objects,$(PLUGIN_SOURCES)): | $(KUBELET_API).h
$(eval $(call program,$(DEVICE_PLUGIN),$(PLUGIN_SOURCES) \
	$(addprefix tools/common/,cli.c fail.c kube.c libcurl.c),\
	$(KUBELET_API).o $(LIBACCEL),$(PLUGIN_LIBS) -ljansson -ldl))
ALL += $(DEVICE_PLUGIN)

ACCEL_CLUSTER := $(BUILD)/bin/accel-cluster
CLUSTER_DIR := $(BUILD)/lib/qnpu/cluster
CLUSTER = $(ACCEL_CLUSTER) $(CLUSTER_DIR)/images.tar $(VM) $(call packages,cluster)

$(ACCEL_CLUSTER): Makefile
	@mkdir -p $(@D) $(CLUSTER_DIR)
	$(Q)echo $(VERSION) >$(CLUSTER_DIR)/version
	$(Q)ln -sfr integrations/kubernetes/cluster/main.py $@

$(CLUSTER_DIR)/images.tar: integrations/kubernetes/images.py $(DEVICE_PLUGIN) $(ACCEL_SMI) \
		$(ACCEL_BENCH) $(GGML_BACKEND) $(LLAMA_DIR)/launcher | $(call packages,cluster)
	$(call say,IMAGE,$@)
	@mkdir -p $(@D)
	$(Q)/usr/bin/python3 $< $(BUILD) $@

# It is quick once the cache has them, and the cache may have gone.
.PHONY: cluster cluster-down cluster-parts
cluster-parts: $(CLUSTER) $(LLAMA)
	$(Q)scripts/setup/kubernetes $(CLUSTER_DIR)

cluster: cluster-parts
	$(Q)model=$$($(gguf_path)) && \
		$(ACCEL_CLUSTER) up --model "$$model" -- $(VM_FLAGS) $(VM_ARGS)

cluster-down: $(ACCEL_CLUSTER)
	$(Q)$(ACCEL_CLUSTER) down

# Its lock is among what would go, so it could not be found again.
clean: $(if $(wildcard $(BUILD)/cluster),cluster-down)
