# SPDX-License-Identifier: MIT
#
# `make lint` runs every linter over every tracked file, tests included.

LINTERS := format includes c kernels kmod shell python

# The tracked files with this extension, or whose first line names this program.
tracked = $(sort $(wildcard $(shell git ls-files '*.$(1)'; \
	git grep -nE '^\#!.*\b$(2)' | sed -n 's/^\([^:]*\):1:.*/\1/p')))

python_tools := $(QNPU_CACHE)/lint-$(firstword \
	$(shell cksum scripts/lint-requirements.txt))

$(python_tools)/ready: | $(call packages,lint)
	@echo "Installing with pip into $(@D):" $$(cat scripts/lint-requirements.txt)
	$(Q)/usr/bin/python3 -m venv --clear $(@D)
	$(Q)$(@D)/bin/pip install -q -r scripts/lint-requirements.txt
	@touch $@

.PHONY: lint $(LINTERS:%=lint-%) objects format
lint: $(LINTERS:%=lint-%)
$(LINTERS:%=lint-%) format: | $(call packages,lint)

objects: $(OBJECTS)

lint-format:
	$(Q)git ls-files -z '*.[ch]' | xargs -0 clang-format --dry-run -Werror

lint-includes:
	$(Q)/usr/bin/python3 scripts/lint_includes.py $$(git ls-files '*.[ch]')

lint-c: | $(call packages,build test)
	$(Q)$(MAKE) BUILD=$(BUILD)/lint WERROR=1 TIDY=1 CFLAGS=-O2 objects

lint-kernels: | $(call packages,build)
	$(Q)for source in $(TPC_SOURCES); do \
		scripts/clang-tidy $$source $$(cat $(TPC_CRT)/flags) \
			$(filter-out @%,$(TPC_CFLAGS)) -Werror && \
		$(TPC_CC) $(TPC_CFLAGS) -Werror -fsyntax-only $$source || exit; \
	done

lint-kmod: $(call kernel_stamp,6.12)
	$(Q)scripts/lint-kmod

lint-shell:
	$(Q)shellcheck -x $(call tracked,sh,(ba)?sh)

lint-python: $(python_tools)/ready
	$(Q)$(python_tools)/bin/ruff check -q $(call tracked,py,python)
	$(Q)$(python_tools)/bin/ruff format -q --diff $(call tracked,py,python)
	$(Q)$(python_tools)/bin/mypy --strict --scripts-are-modules \
		--ignore-missing-imports --no-error-summary --cache-dir $(BUILD)/mypy \
		$(filter-out tests/%,$(call tracked,py,python))

format: $(python_tools)/ready
	$(Q)git ls-files -z '*.[ch]' | xargs -0 clang-format -i
	$(Q)$(python_tools)/bin/ruff format -q $(call tracked,py,python)
