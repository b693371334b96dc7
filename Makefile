PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
ROS := .venv/ros
APT := $(shell [ "$$(id -u)" = 0 ] || echo sudo) apt-get

.PHONY: setup demo test test-ros lint benchmark-setup

setup: .venv/installed

demo: setup
	$(BIN)/objslam demo

test: setup
	command -v chromium || command -v google-chrome || ($(APT) update && $(APT) install -y chromium) || echo "Skipping the viewer tests"
	ldconfig -p | grep -q libEGL_mesa || ($(APT) update && $(APT) install -y libegl1 libgl1 libgl1-mesa-dri) || echo "Skipping pyrender"
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/test_ros.py

test-ros: $(ROS)/built
	$(ROS)/bin/python -m pytest tests/test_ros.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Open3D is only the benchmarks' peer.
benchmark-setup: setup
	$(BIN)/pip install --editable ".[benchmarks]"
	$(BIN)/python -c "import open3d" || ($(APT) update && $(APT) install -y libgl1 libegl1 libgomp1 libusb-1.0-0)

# PyBullet has to be compiled. Only one test uses it, and unoptimised it builds several times as fast.
.venv/installed: pyproject.toml .python-version
	$(PYTHON) -c "import ensurepip" || ($(APT) update && $(APT) install -y $(PYTHON)-venv)
	$(PYTHON) -m venv --clear .venv
	CFLAGS="-O0 -g0" CXXFLAGS="-O0 -g0" $(BIN)/pip install --editable ".[dev]"
	$(BIN)/python -c "import pyrealsense2" || ($(APT) update && $(APT) install -y libusb-1.0-0) || echo "No RealSense support"
	touch $@

# ROS's wheels hook every start of their Python, so they get an environment of their own, which sees the main one.
$(ROS)/installed: .venv/installed tests/ros/requirements.txt
	$(BIN)/python -m venv --clear --without-pip $(ROS)
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$($(ROS)/bin/python -c 'import site; print(site.getsitepackages()[0])')/main.pth"
	$(ROS)/bin/python -m pip install --quiet --no-compile --requirement tests/ros/requirements.txt
	touch $@

$(ROS)/built: $(ROS)/installed tests/ros/build_messages.py tests/ros/published.txt $(wildcard ros/objslam_ros/srv/*)
	$(ROS)/bin/python tests/ros/build_messages.py
	$(ROS)/bin/python -c "import rclpy"
	touch $@
