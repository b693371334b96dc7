"""Running the larger networks without torch.

Each stage is defined once, in `torch_stages`. `weights/graphs` holds them exported to ONNX without their weights, so
one graph serves the shipped weights and a user's own. Where torch and a GPU are at hand, the definition itself runs.
"""

import os
import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from objslam.geometry.arrays import Array

GRAPHS = Path(__file__).parents[1] / "weights" / "graphs"
Stage = Callable[..., list[Array]]


@cache
def has_gpu() -> bool:
    """torch takes seconds to import, so it is asked only where NVIDIA's driver is installed."""
    if not (shutil.which("nvidia-smi") and find_spec("torch")):
        return False
    from objslam.perception.device import best_device

    return best_device().type == "cuda"


class Exported:
    """Raises ValueError if the weights do not fit."""

    def __init__(self, name: str, weights: dict[str, Array]) -> None:
        import onnxruntime as ort

        options, wanted = ort.SessionOptions(), (GRAPHS / f"{name}.txt").read_text().split()
        options.intra_op_num_threads, options.log_severity_level = int(os.environ.get("OMP_NUM_THREADS") or 0), 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the tracker needs those cores
        try:
            self._weights = {key: np.ascontiguousarray(weights[key], np.float32) for key in wanted}
            options.add_external_initializers(
                wanted, list(map(ort.OrtValue.ortvalue_from_numpy, self._weights.values()))
            )
            self._session = ort.InferenceSession(GRAPHS / f"{name}.onnx", options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base
            raise ValueError(f"these are not the weights of {name}") from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        # A weight whose shape is up to the user is an input.
        self._given = {key: weights[key].astype(np.float32) for key in self._inputs if key in weights}

    def __call__(self, *inputs: Array) -> list[Array]:
        named = dict(zip(self._inputs, map(np.ascontiguousarray, inputs), strict=False))
        return list(self._session.run(None, named | self._given))


def load_stage(name: str, weights: dict[str, Array]) -> Stage:
    if has_gpu():
        from objslam.perception.torch_stages import InTorch

        return InTorch(name, weights)
    return Exported(name, weights)
