import os

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The hub's HTTP client overflows on a timeout of over 24 days, which some set to mean "never".
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "10")), 1_000_000))

import logging
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import views

from objslam import Config, Masks, run
from objslam.io.sources.folder import write_folder
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator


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


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A run folder of five views of a mug, a bowl and a fruit, with a box that no mask shows; and its simulator."""
    simulator, frames = views("mug", "bowl", "fruit", "box", count=5, seed=6, distance=0.75)
    frames = [
        replace(frame, masks=Masks(frame.masks.labels * (simulator.true_labels(i) % 4 > 0), frame.masks.categories))
        for i, frame in enumerate(frames)
    ]
    path = tmp_path_factory.mktemp("table")
    run(frames, path, Config(mapper_process=False))
    return path, simulator


@pytest.fixture(scope="session")
def tactile_sensor():
    """A simulated gel, and its calibration."""
    from objslam.lab.simulation.gel import Gel
    from objslam.lab.training.tactile import calibrate_simulated

    return (gel := Gel(seed=7)), calibrate_simulated(gel, count=24)


@pytest.fixture(autouse=True)
def _quiet_log():
    """The command line's handler must not outlive its test."""
    yield
    logging.getLogger("objslam").handlers = []


@pytest.fixture(scope="session")
def network():
    """A pose estimator with its network, which needs DINOv2 from Hugging Face."""
    from objslam import PoseEstimator

    estimator = PoseEstimator()
    if estimator.proposer is None:
        pytest.skip("DINOv2 cannot be downloaded")
    return estimator
