# SPDX-License-Identifier: MIT
#
# accel-bench, and `make bench`, which compares it with peers on the host.

ACCEL_BENCH := $(BUILD)/bin/accel-bench
BENCH_COMMON := $(wildcard tools/bench/common/*.c) $(CLI_SOURCES) tools/common/mesh.c

BENCH_SOURCES := $(wildcard tools/bench/*.c tools/bench/serve/*.c) $(BENCH_COMMON) \
	$(addprefix tools/common/,libcurl.c plot.c simulate.c svg.c text.c)
$(eval $(call program,$(ACCEL_BENCH),$(BENCH_SOURCES),$(LIBACCEL),-ljansson -lutf8proc -ldl))
ALL += $(ACCEL_BENCH)

# The peer needs a newer oneDNN than Debian 12's, so `make` does not build it.
BENCH_PEER := $(BUILD)/bench/bench-peer
BENCH_PEER_SOURCES := $(wildcard tools/bench/peer/*.c)
ONEDNN := $(QNPU_CACHE)/conda/onednn
ONEDNN_HEADER := $(ONEDNN)/include/dnnl.h
ONEDNN_LIBS := -L$(ONEDNN)/lib -Wl,-rpath,$(ONEDNN)/lib -ldnnl

$(ONEDNN_HEADER):
	$(Q)scripts/setup/conda-env onednn 'onednn=3.*=omp*' >/dev/null

$(call objects,tools/bench/peer/onednn.c): EXTRA_CFLAGS += -isystem $(ONEDNN)/include
$(call objects,tools/bench/peer/onednn.c): | $(ONEDNN_HEADER)
$(eval $(call program,$(BENCH_PEER),$(BENCH_PEER_SOURCES) $(BENCH_COMMON),,-ljansson $(ONEDNN_LIBS)))

# BENCH_ARGS are compare.py's, such as "--only gemm,decode" or "--json".
.PHONY: bench
bench: $(ACCEL_BENCH) $(BENCH_PEER) $(BUILD)/bin/accel-llm $(VM)
	$(Q)/usr/bin/python3 -B tools/bench/compare.py --build $(BUILD) \
		--vm-flags='$(VM_FLAGS)' $(BENCH_ARGS)

.PHONY: bench-growth
bench-growth: all $(VM)
	$(Q)/usr/bin/python3 -B tools/bench/growth.py --build $(BUILD) \
		--vm-flags='$(VM_FLAGS)' $(BENCH_ARGS)
