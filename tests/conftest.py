import os

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import shutil
from pathlib import Path

import pytest
from helpers import views

from objslam import Config, run
from objslam.simulation.scene import SceneSpec
from objslam.simulation.simulator import Simulator
from objslam.sources.folder import write_folder


@pytest.fixture(scope="session")
def scan():
    """The simulator and the frames of a short video of one object of each category."""
    simulator = Simulator(SceneSpec(seed=3, objects=("mug", "bowl", "bottle", "can"), frames=48, sweep_degrees=110))
    return simulator, list(simulator)


@pytest.fixture(scope="session")
def posed():
    """Three posed views of a mug and a box."""
    return views("mug", "box", count=3)


@pytest.fixture(scope="session")
def _source(posed, tmp_path_factory):
    path = tmp_path_factory.mktemp("source")
    write_folder(path, posed[1])
    return path


@pytest.fixture
def source(_source, tmp_path):
    """Those views as a folder source that a test may change."""
    return shutil.copytree(_source, tmp_path / "source")


@pytest.fixture(scope="session")
def _saved(posed, tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    return path, run(posed[1][:1], path, Config(mapper_process=False))


@pytest.fixture
def saved(_saved, tmp_path):
    """The run folder of the first of those views, and the run that wrote it."""
    return shutil.copytree(_saved[0], tmp_path / "run"), _saved[1]


@pytest.fixture(scope="session")
def real():
    if "OBJSLAM_TEST_DATA" not in os.environ:
        pytest.skip("OBJSLAM_TEST_DATA is not set")
    return Path(os.environ["OBJSLAM_TEST_DATA"]) / "real"
