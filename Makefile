# Each target sets up what it lacks (.venv, an engine, the images) and then does its job: see scripts/make.py.
# From another project: make -f path/to/ralph-sandbox/Makefile sandbox-run TASK='...'

PYTHON ?= python3

# Make would expand `$` in these on their way to a recipe, and so run a `$(shell ...)` in a task.
# Their unexpanded text travels in the environment instead, where no shell reads it either.
ifneq ($(origin TASK),undefined)
export LAUNCH_TASK := $(value TASK)
endif
export LAUNCH_REPO := $(value REPO)
export LAUNCH_ARGS := $(value ARGS)
unexport TASK REPO ARGS
MAKEOVERRIDES =
# Make's own functions split a path at its spaces, so the shell finds the checkout.
export LAUNCH_MAKEFILE := $(value MAKEFILE_LIST)

TARGETS := sandbox-run demo setup test test-unit test-thorough test-cluster test-install test-machine test-llama test-long lint bench bench-cluster docs pictures
.PHONY: help $(TARGETS)
.NOTPARALLEL:

help:
	@echo "make sandbox-run TASK='...' [REPO=dir] [ARGS=flags]"
	@echo "                   Run a Ralph loop; TASK is text, a file, or - for standard input"
	@echo "make demo          The same on an example project, with a scripted model: no key, no cost"
	@echo "make setup         Only the set-up: .venv, an engine, the images"
	@echo "make test          The unit, loop and integration tests, real containers included; ARGS go to pytest"
	@echo "make test-unit     Only the unit tests, which need no engine"
	@echo "make test-thorough The slow cases that make test leaves out: more seeds, runners, clouds and toolchains"
	@echo "make test-cluster  The Kubernetes engine, on a throwaway cluster; it needs root and cgroup v1"
	@echo "make test-install  Install the wheel with pip, pipx and uv, and run it outside the checkout"
	@echo "make test-machine  The demo on a bare machine, in a near-privileged container: use a throwaway VM"
	@echo "make test-llama    One iteration against llama.cpp and a small model; it downloads about 1 GB"
	@echo "make test-long     Outages of real length, side by side: about an hour"
	@echo "make lint          ruff, mypy and import-linter"
	@echo "make bench         The benchmarks: about 45 minutes, or ARGS=--quick to see that they work"
	@echo "make bench-cluster The same cluster's, beside Docker"
	@echo "make docs          The reference of settings in docs/settings.md, from their declarations"
	@echo "make pictures      The pictures of the dashboard and the report"
	@echo
	@echo "Nothing in TASK or ARGS is expanded. PYTHON=python3.12 picks the Python that makes .venv."
	@echo "Make's exit code is 2 for every failure. For a run's own, call .venv/bin/ralph-sandbox."

$(TARGETS):
	@exec $(PYTHON) "$$(dirname -- "$$(readlink -f -- "$${LAUNCH_MAKEFILE# }")")/scripts/make.py" $@
