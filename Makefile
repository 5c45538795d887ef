# `make run` opens the plugin and `make test` tests it. Both first install what they need.
PYTHON ?= python3
QT ?= pyqt5
VENV ?= .venv-$(QT)
EXTRAS ?= $(QT),test
TESTS ?= tests

BIN := $(VENV)/bin
comma := ,
INSTALLED := $(VENV)/installed-$(subst $(comma),-,$(EXTRAS))
# Linux without a display gets a virtual one.
HEADLESS := $(if $(DISPLAY)$(filter-out Linux,$(shell uname)),,xvfb-run -a -s "-screen 0 1920x1200x24")

.PHONY: run test lint setup system-packages

run: setup
	$(if $(HEADLESS),@echo "There is no display: napari opens on a virtual one. Ctrl+C ends it.")
	$(HEADLESS) $(BIN)/napari-kernelboost open

test: setup
	$(HEADLESS) $(BIN)/python -m pytest $(TESTS)

lint: setup
	$(BIN)/python -m pip install --quiet --editable ".[lint]"
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml | system-packages
	@echo "Installing napari-kernelboost[$(EXTRAS)] and its Python dependencies into $(VENV)"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable ".[$(EXTRAS)]"
	touch $@

system-packages:
	@sh scripts/install-system-packages.sh $(PYTHON) $(if $(HEADLESS),xvfb xauth)
