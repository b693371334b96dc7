"""The detector's files. Each names its own categories, and holds large tensors as bytes with a scale for each row."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from objslam.core.files import replace_bytes
from objslam.errors import InputError
from objslam.perception.detection.network import MaskRCNN

SHIPPED = Path(__file__).parents[2] / "weights" / "detector.safetensors"
LARGE, SCALE = 20_000, ".scale"
OF_VERSION_0_2 = "backbone.resnet.conv1.weight"  # a tensor that only its files have


def packed(state: dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = {name: x.detach().cpu().contiguous() for name, x in state.items()}
    for name, x in list(tensors.items()):
        if x.numel() > LARGE:
            scale = x.abs().amax(tuple(range(1, x.dim())), keepdim=True).clamp(min=1e-12) / 127
            tensors |= {name: (x / scale).round().to(torch.int8), name + SCALE: scale}
    return tensors


def unpacked(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: x * tensors.get(name + SCALE, 1) for name, x in tensors.items() if not name.endswith(SCALE)}


def save_network(network: MaskRCNN, path: Path) -> None:
    replace_bytes(path, save(packed(network.state_dict()), {"categories": json.dumps(network.categories)}))


def load_network(path: Path | None) -> MaskRCNN:
    try:
        with safe_open(path or SHIPPED, "pt") as file:
            tensors, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
        if OF_VERSION_0_2 in tensors:
            raise InputError(
                f"{path}: is for the detector of objslam 0.2, which needed a table; make it again from your labels "
                "with `objslam train detector --data LABELS.json`, or leave out --detector-weights"
            )
        network = MaskRCNN(tuple(map(str, json.loads(metadata["categories"]))))
        network.load_state_dict(unpacked(tensors))
    except (OSError, SafetensorError, RuntimeError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: not this detector's weights; name a file from `objslam train detector`") from error
    return network
