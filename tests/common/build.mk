# SPDX-License-Identifier: MIT

$(eval $(call program,$(BUILD)/tests/common-plot,tests/common/plot.c \
	$(addprefix tools/common/,plot.c svg.c text.c),,-lcmocka -lutf8proc))
HOST_TESTS += $(BUILD)/tests/common-plot

PYTESTS += tests/common/test_conventions.py tests/common/test_includes.py
TEST_DEPS += $(ACCEL_BENCH) $(ACCEL_CC) $(ACCEL_LLM) $(ACCEL_OPT) $(ACCEL_PROF) $(ACCEL_SMI) \
	$(ACCEL_VM)
