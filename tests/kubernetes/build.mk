# SPDX-License-Identifier: MIT
#
# The device plugin, and the cluster.

PYTESTS += tests/kubernetes/test_commands.py tests/kubernetes/test_connections.py
TEST_DEPS += $(ACCEL_CLUSTER)
ALL_PYTESTS += tests/kubernetes/guest/test_protocol.py
ALL_TEST_DEPS += $(call packages,grpc)
RELEASE_PYTESTS += tests/kubernetes/test_cluster.py
RELEASE_TEST_DEPS += cluster-parts

$(call objects,tests/kubernetes/fuzz_plugin.c): EXTRA_CFLAGS += -I.
$(eval $(call fuzzer,plugin,tests/kubernetes/fuzz_plugin.c tools/common/fail.c \
	$(addprefix integrations/kubernetes/plugin/,grpc.c prefer.c service.c),\
	$(KUBELET_API).o,$(PLUGIN_LIBS)))

HOST_TESTS += $(BUILD)/tests/kubernetes-selector
$(eval $(call program,$(BUILD)/tests/kubernetes-selector,\
	tests/kubernetes/selector.c tools/smi/selector.c,,-lcmocka -ljansson))
$(eval $(call fuzzer,selector,tests/kubernetes/fuzz_selector.c tools/smi/selector.c,,-ljansson))
