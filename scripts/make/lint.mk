# SPDX-License-Identifier: MIT
#
# `make lint` runs every linter over every tracked file, tests included.

LINTERS := format includes c kernels kmod shell python

# The tracked files with this extension, or whose first line names this program.
tracked = $(sort $(wildcard $(shell git ls-files '*.$(1)'; \
	git grep -nE '^\#!.*\b$(2)' | sed -n 's/^\([^:]*\):1:.*/\1/p')))

ruff := "$$(scripts/setup/venv ruff==0.17.8)" -m ruff
mypy := "$$(scripts/setup/venv mypy==2.5.0)" -m mypy

.PHONY: lint $(LINTERS:%=lint-%) format
lint: $(LINTERS:%=lint-%)
$(LINTERS:%=lint-%) format: | $(call packages,lint)

lint-format:
	git ls-files -z '*.[ch]' | xargs -0 clang-format --dry-run -Werror
lint-includes:
	$(PYTHON) scripts/lint_includes.py $$(git ls-files '*.[ch]')
lint-c: $(LLAMA_SOURCE) $(ONEDNN) | $(TEST_TOOLCHAIN)
	scripts/meson/build $(BUILD)/lint --werror -Ddebug=false -Dfuzzers=true build.ninja
	scripts/lint-c $(BUILD)/lint --only '$(ONLY)'
lint-kernels: | $(TOOLCHAIN)
	$(MESON) lint-kernels
lint-kmod: $(call kernel_stamp,6.12)
	scripts/lint-kmod
lint-shell:
	shellcheck -x $(call tracked,sh,(ba)?sh)
lint-python:
	$(ruff) check -q $(call tracked,py,python)
	$(ruff) format -q --diff $(call tracked,py,python)
	$(mypy) --strict --scripts-are-modules \
		--ignore-missing-imports --no-error-summary --cache-dir $(BUILD)/mypy \
		$(filter-out tests/%,$(call tracked,py,python))
format:
	git ls-files -z '*.[ch]' | xargs -0 clang-format -i
	$(ruff) format -q $(call tracked,py,python)
