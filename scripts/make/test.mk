# SPDX-License-Identifier: MIT
#
# The targets that test and measure. tests/meson.build has the suites.

FUZZ_SECONDS ?= 15
TEST_TOOLCHAIN := $(TOOLCHAIN) $(call packages,test)
run_tests = BUILD=$(abspath $(BUILD)) scripts/run-tests $(if $(ONLY),--only '$(ONLY)') \
	$(if $(JOBS),--jobs $(JOBS)) --vm '$(ACCEL_VM) $(VM_FLAGS)' --fuzz-seconds $(FUZZ_SECONDS)
every_vm := $(foreach name,$(KERNELS),$(call guest,$(name))) $(call qemu,10.0) $(call qemu,11)

.PHONY: test test-host test-all test-release test-programs fuzz coverage build-asan build-tsan build-fuzz \
	test-qtest test-driver soak test-removal fuzz-ioctls abi-check abi-baseline bench bench-ops bench-growth fit validate
$(BUILD)/tests/%: FORCE | $(TEST_TOOLCHAIN)
	$(MESON) tests/$*
$(BUILD)/tests/driver32: | $(call packages,test32)
$(BUILD)/tests/ggml-pattern $(BUILD)/tests/ggml-graphs: $(LLAMA_SOURCE)
$(BUILD)/bench/bench-peer: FORCE $(ONEDNN) | $(TOOLCHAIN)
	$(MESON) tools/bench-peer.placed
test-programs: llama api-reference $(BIN)/accel-cluster $(VM) $(call qemu,10.0) | $(TEST_TOOLCHAIN)
	$(MESON) programs all-tests

test: test-programs
	$(run_tests) $(addprefix --suite $(BUILD):,guest quick host)
test-host: $(LLAMA_SOURCE) | $(TEST_TOOLCHAIN)
	$(MESON) host-tests
	$(run_tests) --suite $(BUILD):host
test-all: test-programs torch $(every_vm) $(BUILD)/tests/driver32 $(BUILD)/bench/bench-peer \
		build-asan build-tsan build-fuzz $(call packages,abi grpc install-test operations patches)
	$(run_tests) $(addprefix --suite $(BUILD),:slow /asan:host /tsan:host /fuzz:fuzz) \
		--skip 'tsan/tests/(simd-|opt-rules|.*-random|graph-(convolutions|dots|folds|indexing|sorting))'
test-release: test-programs torch $(every_vm) cluster-parts build-tsan build-fuzz \
		$(call packages,deb fresh kernel patches qemu)
	$(run_tests) $(addprefix --suite $(BUILD),:release /tsan:host /fuzz:fuzz) --fuzz-seconds 600
fuzz: build-fuzz
	$(run_tests) --suite $(BUILD)/fuzz:fuzz

# $(call variant,FOLDER): a whole build of its own. clang leaves a sanitizer's symbols undefined.
variant = CFLAGS=-g1 scripts/meson/build $(BUILD)/$(1) -Doptimization=1 -Ddebug=false -Db_lundef=false
build-asan build-tsan build-fuzz coverage: $(LLAMA_SOURCE) | $(TEST_TOOLCHAIN) $(call packages,fuzz)
build-asan:
	$(call variant,asan) -Db_sanitize=address,undefined host-tests
build-tsan:
	$(call variant,tsan) -Db_sanitize=thread host-tests
build-fuzz:
	CC=clang $(call variant,fuzz) -Db_sanitize=address,undefined -Dfuzzers=true fuzz-tests

# The lines of qemu-device/chip that its tests and fuzzers reach, from what `make fuzz` has found.
covered := $(BUILD)/coverage
profile := $(covered)/tests/chip-control -instr-profile $(covered)/all.profdata qemu-device/chip
coverage: | $(call packages,coverage)
	CC=clang $(call variant,coverage) -Dchip_coverage=true -Dfuzzers=true chip-tests
	rm -rf $(covered)/runs
	$(foreach corpus,$(wildcard $(BUILD)/fuzz/tests/chip-*-corpus),cp -r $(corpus) $(covered)/tests;)
	LLVM_PROFILE_FILE=$(abspath $(covered))/runs/%p.profraw \
		$(run_tests) --only tests/chip- $(addprefix --suite $(covered):,host fuzz)
	llvm-profdata merge -o $(covered)/all.profdata $(covered)/runs/*
	llvm-cov show $(profile) >$(covered)/lines.txt
	llvm-cov report -show-region-summary=false $(profile)
	echo "Each line's count is in $(covered)/lines.txt"

test-qtest: $(BUILD)/tests/qtest $(QEMU)
	QNPU_QEMU=$(QEMU) $< '$(FILTER)'

# docs/driver-tests.md has these targets' variables.
TIERS ?= quick,slow,$(if $(filter debug,$(KERNEL)),debug,hotplug)
# $(call driver_tests,MORE OPTIONS OF ACCEL-VM)
driver_tests = $(ACCEL_VM) $(VM_FLAGS) --devices 2 --fail-on-report $(1) \
	$(if $(IOMMU),--iommu) $(if $(CPUS),--cpus $(CPUS)) -- $(BUILD)/tests/driver$(BITS:64=) \
	--device $(or $(DEVICE),0) --seed $(or $(SEED),1)
test-driver soak test-removal fuzz-ioctls: $(BUILD)/tests/driver$(BITS:64=) $(VM)
# vfio-pci maps the whole HBM BAR, and KASAN shadows an eighth of that.
small_hbm = $(and $(findstring iommu,$(TIERS)),$(filter debug,$(KERNEL)),--set hbm-size=512M)
test-driver:
	$(call driver_tests,$(small_hbm)) --tiers $(TIERS) '$(FILTER)'
# Keep the files that a stress run writes inside the guest.
scratch := --scratch /tmp --scratch /var/tmp --scratch "$$HOME"
soak:
	$(call driver_tests,$(scratch)) --tiers stress --seconds $(or $(SECONDS),600) ^soak/
test-removal:
	$(driver_tests) --tiers stress --rounds $(or $(ROUNDS),100) ^rounds/
fuzz-ioctls:
	$(call driver_tests,$(scratch)) --tiers stress --seconds $(or $(SECONDS),600) ^fuzz/

abi-check abi-baseline: $(BUILD)/lib/libaccel.so | $(call packages,abi)
	$(PYTHON) scripts/abi/baseline.py $(if $(filter abi-check,$@),check,record) $< include tests/abi/baseline
bench: all $(BUILD)/bench/bench-peer llama torch $(VM)
	$(PYTHON) tools/bench/compare.py --build $(BUILD) --vm-flags='$(VM_FLAGS)' $(BENCH_ARGS)
bench-ops: torch
	ACCEL_BACKEND=sim ACCEL_SIM=threads=1 ACCEL_STRICT=1 $(BIN)/accel-python -B tools/bench/ops.py $(BENCH_ARGS)
bench-growth: all $(VM)
	$(PYTHON) tools/bench/growth.py --build $(BUILD) --vm-flags='$(VM_FLAGS)' $(BENCH_ARGS)
fit validate: $(BIN)/accel-bench $(BIN)/accel-llm | $(TEST_TOOLCHAIN)
	BUILD=$(abspath $(BUILD)) $(PYTHON) scripts/silicon/$@.py $(if $(filter validate,$@),$(VALIDATE_ARGS))
