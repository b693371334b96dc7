"""The detector's files. Each names its own categories, and holds large tensors as bytes with a scale for each row."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from objslam.core.files import replace_bytes
from objslam.errors import InputError
from objslam.geometry.arrays import Array

SHIPPED = Path(__file__).parents[2] / "weights" / "detector.safetensors"
LARGE, SCALE = 20_000, ".scale"
OF_VERSION_0_2 = "backbone.resnet.conv1.weight"  # a tensor that only its files have


def save_weights(weights: dict[str, Array], categories: tuple[str, ...], path: Path) -> None:
    arrays = {name: np.array(x, order="C") for name, x in weights.items()}
    for name, x in weights.items():
        if x.size > LARGE:
            scale = np.abs(x).max(tuple(range(1, x.ndim)), keepdims=True).clip(1e-12) / 127
            arrays |= {name: np.rint(x / scale).astype(np.int8, order="C"), name + SCALE: scale.copy()}
    replace_bytes(path, save(arrays, {"categories": json.dumps(categories)}))


@contextmanager
def opened_weights(path: Path | None) -> Iterator[tuple[dict[str, Array], tuple[str, ...]]]:
    """And the categories. That they do not fit is explained too, if it shows within the block."""
    try:
        with safe_open(path or SHIPPED, "np") as file:
            arrays, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
        if OF_VERSION_0_2 in arrays:
            raise InputError(
                f"{path}: is for the detector of objslam 0.2, which needed a table; make it again from your labels "
                "with `objslam train detector --data LABELS.json`, or leave out --detector-weights"
            )
        weights = {name: x * arrays.get(name + SCALE, 1) for name, x in arrays.items() if not name.endswith(SCALE)}
        yield weights, tuple(map(str, json.loads(metadata["categories"])))
    except (OSError, SafetensorError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not this detector's weights; name a file from `objslam train detector`") from error
