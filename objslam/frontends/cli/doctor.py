"""Checks of an installation. Each failure comes with its cure."""

from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec

import typer

from objslam.errors import InputError

LIBRARIES = {  # modules, with the packages that hold them
    "numba": "numba",
    "gtsam": "gtsam",
    "onnxruntime": "onnxruntime",
    "cv2": "opencv-python-headless",
    "trimesh": "trimesh",
    "rosbags": "rosbags",
}
REINSTALL = "install objslam again with `pip install --force-reinstall .` in its checkout"


def _libraries() -> str:
    for module, package in LIBRARIES.items():
        try:
            import_module(module)
        except Exception as error:  # mismatched builds fail in many ways
            raise InputError(f"{module} cannot be imported ({error}); run `pip install --upgrade {package}`") from error
    if tuple(map(int, version("gtsam").split(".")[:2])) < (4, 3):
        raise InputError(f"gtsam {version('gtsam')} crashes with numpy 2; run `pip install --upgrade gtsam`")
    return ", ".join(f"{name} {version(name)}" for name in ("numba", "gtsam", "onnxruntime"))


def _weights() -> str:
    try:
        from objslam.config import Config
        from objslam.perception.detection.maskrcnn import ShippedDetector
        from objslam.shapes import network
        from objslam.shapes.prior import load_prior

        categories, *_ = load_prior().categories, ShippedDetector(Config()), network.load_network()
    except Exception as error:
        raise InputError(f"they cannot be loaded ({error.__cause__ or error}); {REINSTALL}") from error
    return f"the detector, the completion network, and a prior for {', '.join(categories)}"


def _gpu() -> str:
    if find_spec("torch") is None:
        return "the networks run on the CPU, which is enough; `pip install 'objslam[gpu]'` lets them use one"
    import torch

    if not torch.cuda.is_available():
        return "none that torch can use, so the networks run on the CPU, which is enough"
    try:
        torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:
        raise InputError(f"it fails ({error}); update its driver, or set CUDA_VISIBLE_DEVICES= to hide it") from error
    return torch.cuda.get_device_name()


def _cameras() -> str:
    from objslam.io.sources.realsense_camera import (
        NONE_CONNECTED,
        RealSenseCamera,
        connected,
        describe,
        explained,
        info,
    )

    try:
        found = {info(device, "serial_number"): describe(device) for device in connected()}
    except RuntimeError as error:
        raise explained(error) from error
    if not found:
        raise InputError(f"{NONE_CONNECTED}; plug one into USB 3 (recordings and `objslam demo` need none)")
    for serial in found:
        RealSenseCamera(serial).check_stream()
    return "; ".join(f"{text}, streams" for text in found.values())


CHECKS: dict[str, Callable[[], str]] = {
    "Libraries": _libraries,
    "Weights": _weights,
    "GPU": _gpu,
    "RealSense": _cameras,
}


def run_checks() -> bool:
    passed = True
    for name, check in CHECKS.items():
        try:
            typer.echo(f"ok      {name}: {check()}")
        except (InputError, ImportError) as error:
            typer.echo(f"FAILED  {name}: {error}")
            passed = False
    return passed
