# Every target does its own set-up: system packages, the virtualenv, and the programs in scripts/tools.txt.
# `make TARGET VENV=` uses the active Python environment instead of making .venv.
PYTHON ?= python3
VENV ?= .venv
TESTS ?= tests

YOUR_PATH := $(PATH)
export PATH := $(CURDIR)/build/tools/bin:$(if $(VENV),$(abspath $(VENV))/bin:)$(PATH)
RUN := $(if $(VENV),$(VENV)/bin/python,$(PYTHON)) -m

.DEFAULT_GOAL := help
.PHONY: help venv upstream-schemas lint test slow-test coverage publish-test cluster-test go-tools demo demo-test tutorial vm-test vm-test-full bench fuzz schemas cli-reference docs clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 14

lint: tools-lint ## Check style, types, the direction of imports, and the shell scripts
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --strict
	env lint-imports
	$(RUN) scripts.shellcheck

test: tools-test upstream-schemas ## Run the tests
	$(RUN) pytest -n 2 tests --ignore tests/demo -m "not slow" $(ARGS)

slow-test: tools-test upstream-schemas ## Run the tests that take too long for `make test`
	$(RUN) pytest -n 2 --timeout 600 tests --ignore tests/demo -m slow $(ARGS)

coverage: tools-test upstream-schemas ## Run the tests and report what they reach; TESTS=tests/vm selects
	$(RUN) pytest -n 2 --cov --cov-report term --cov-report html $(TESTS) --ignore tests/demo $(ARGS)

publish-test: tools-test ## Kill and overtake a publisher before each of its writes, on S3, GitHub and a registry
	SWEEP_STORES="s3 github oci" $(RUN) pytest -n 2 --timeout 600 tests/publish/test_interruptions.py $(ARGS)

cluster-test: tools-test tools-cluster-test upstream-schemas go-tools ## Try the cluster templates with Cluster API, Butane and the CLC transpiler
	SYSEXTCTL_CONSUMERS=1 scripts/loopback-only $(RUN) pytest --timeout 600 --durations 5 tests/consumers $(ARGS)

demo: tools-demo ## Build, sign and verify real images in dist/
	@$(RUN) examples.demo

demo-test: demo tools-demo-test upstream-schemas ## Try the demo's images with the real systemd-sysext, gpgv and sha256sum
	$(RUN) pytest tests/demo $(ARGS)

tutorial: tools-demo tools-vm-test ## Open a shell with the mirror and the guest that docs/tutorial.md uses
	@PYTHONPATH=vm-tests $(RUN) tutorial_shell "$(YOUR_PATH)"

vm-test: tools-demo tools-vm-test ## Boot the images in QEMU; SYSEXTCTL_VM_FLATCAR chooses a channel, or the stand-in "next"
	$(RUN) pytest --timeout 900 --durations 10 vm-tests --ignore vm-tests/full $(ARGS)

vm-test-full: tools-demo tools-vm-test tools-vm-test-full tools-cluster-test ## The slow boots: kubeadm, containerd 2, an OS update, reboot loops, and arm64
	$(RUN) pytest --timeout 1800 --durations 10 vm-tests/full $(ARGS)

bench: tools-bench ## Measure against curl, tar and mksquashfs; ARGS="tuned start" selects rows
	@$(RUN) benchmarks $(ARGS)

fuzz: tools-test ## Fuzz the parsers, 20 s each; ARGS="tar zips --seconds 600" selects and prolongs
	$(RUN) pip install --quiet --disable-pip-version-check 'atheris>=3'
	$(RUN) tests.fuzz $(ARGS)

schemas: venv ## Write the JSON Schemas in docs/schemas/ from the models
	for kind in recipe project; do $(RUN) sysextctl schema $$kind >docs/schemas/$$kind.schema.json; done

cli-reference: venv ## Write docs/reference/cli.md from the parsers
	$(RUN) scripts.cli_reference

docs: venv ## Build the manual as a site in build/site/
	$(RUN) mkdocs build --strict

clean: ## Remove what the targets made, except the virtualenv and the download cache
	rm -rf build dist

venv:
	@$(if $(VENV),scripts/make-venv "$(PYTHON)" "$(VENV)",:)

upstream-schemas: tools-schemas
	@$(RUN) scripts.schemas

go-tools: venv
	@$(RUN) scripts.go_tools

tools-%: venv
	@$(RUN) scripts.tools $*
