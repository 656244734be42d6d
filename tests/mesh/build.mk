# SPDX-License-Identifier: MIT
#
# Several chips: collectives, sharding, and nodes.

mesh_tests := collectives comms ops shard

$(foreach name,$(mesh_tests),$(eval $(call program,$(BUILD)/tests/mesh-$(name),\
	tests/mesh/$(name).c tests/mesh/team.c tests/support/faults.c $(graph_support),\
	$(LIBACCEL),-lcmocka)))
HOST_TESTS += $(mesh_tests:%=$(BUILD)/tests/mesh-%)
GUEST_TESTS += $(addprefix $(BUILD)/tests/mesh-,collectives comms)

PYTESTS += $(wildcard tests/mesh/test_*.py)
ALL_SCRIPT_TESTS += tests/mesh/largest
ALL_TEST_DEPS += $(mesh_tests:%=$(BUILD)/tests/mesh-%)
