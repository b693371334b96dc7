"""Train the Mask R-CNN: on the simulator from ImageNet weights, or on a user's frames from the shipped ones."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from objslam.config import Config
from objslam.lab.simulation.clutter_views import VIEWS_OF_A_SCENE, ClutterViews
from objslam.lab.training.detector_batches import ViewPool, cropped, example, joined, varied
from objslam.lab.training.detector_loss import Batch, DetectorLoss
from objslam.lab.training.labelled import read_labelled
from objslam.lab.training.loop import ADAM, processes, train
from objslam.lab.training.orthogonal import Orthogonal
from objslam.perception.detection.layout import KINDS
from objslam.perception.detection.network import MaskRCNN

IMAGENET = "timm/resnet18.a1_in1k"
RENAMED = {
    r"^colour\.0": "conv1",
    r"^colour\.1": "bn1",
    r"first\.0": "conv1",
    r"first\.1": "bn1",
    r"second\.0": "conv2",
    r"second\.1": "bn2",
    "shortcut": "downsample",
    **{rf"^stages\.{index}": f"layer{index + 1}" for index in range(3)},
}
SHOWINGS = 8  # of each simulated view, on average
TUNING_BATCH = 4


def start_from_imagenet(network: MaskRCNN) -> None:
    from huggingface_hub import hf_hub_download

    weights = load_file(hf_hub_download(IMAGENET, "model.safetensors"))
    for name, tensor in network.trunk.state_dict().items():
        if name.startswith(("colour", "stages")):
            for ours, theirs in RENAMED.items():
                name = re.sub(ours, theirs, name)
            tensor.copy_(weights[name])
    network.trunk.proposals.state_dict()["bias"][0] = -3  # most cells are on no object


def _with_categories(network: MaskRCNN, names: set[str]) -> MaskRCNN:
    """Each name that is new to it starts as a less likely "other"."""
    new, old = sorted(names - {*network.categories, *KINDS}), network.head.categories
    rows = [*range(len(network.categories)), *[network.categories.index("other")] * len(new)]
    network.categories, network.head.categories = (*network.categories, *new), nn.Linear(old.in_features, len(rows))
    network.head.categories.load_state_dict({name: x[rows] for name, x in old.state_dict().items()})
    with torch.no_grad():
        network.head.categories.bias[old.out_features :] -= 1
    return network


def _fit(
    network: MaskRCNN,
    draw: Callable[[int, torch.Generator], Batch],
    steps: int,
    rate: float,
    out: Path,
    optimiser: Callable[..., torch.optim.Optimizer] = ADAM,
) -> None:
    luck = torch.Generator(processes().device)

    def batch_at(seed: int) -> Batch:
        return varied(draw(seed, luck.manual_seed(seed)), luck)

    torch.backends.cudnn.benchmark = True
    train(DetectorLoss(network), batch_at, steps, rate, out.with_suffix(".checkpoint"), 5, optimiser)
    if processes().is_main_process:
        network.save(out)


def train_detector(out: Path, steps: int, batch: int, meshes: Path | None, models: int = 1200) -> None:
    torch.manual_seed(0)
    network, views = MaskRCNN(), ClutterViews(seed=0, models=models, meshes=meshes)
    start_from_imagenet(network)
    pool = ViewPool(views, network.categories, steps, fresh=max(batch // SHOWINGS, VIEWS_OF_A_SCENE))

    def draw(seed: int, luck: torch.Generator) -> Batch:
        """A CPU learns more from crops, if it meets whole views towards the end."""
        if luck.device.type != "cpu":
            return pool.draw(seed, batch, luck)
        step = seed // processes().num_processes
        if step % 4 == 0 and step > 0.6 * steps:
            return pool.draw(seed, batch // 2, luck)
        return cropped(pool.draw(seed, batch, luck), luck)

    _fit(network, draw, steps, 1.5e-3, out, Orthogonal)


def fine_tune_detector(
    out: Path, steps: int, data: Path, config: Config, meshes: Path | None = None, models: int = 300
) -> tuple[int, int]:
    """Half of each batch is simulated, so that little is forgotten. Returns the frames, and how many had depth."""
    torch.manual_seed(0)
    frames, half = read_labelled(data, config), TUNING_BATCH // 2
    names = {name for frame in frames if frame.masks for name in frame.masks.categories.values()}
    network = _with_categories(MaskRCNN.load(config.detector_weights), names).eval()  # too few frames for batch norms
    pool = ViewPool(ClutterViews(seed=1, models=models, meshes=meshes), network.categories, steps, fresh=half)

    def draw(seed: int, luck: torch.Generator) -> Batch:
        chosen = np.random.default_rng(seed).integers(len(frames), size=half)
        own = joined([example(frames[index], network.categories, simulated=False) for index in chosen])
        return joined([pool.draw(seed, half, luck), Batch(*(x.to(luck.device) for x in own))])

    _fit(network, draw, steps, 3e-4, out)
    return len(frames), sum(bool(frame.depth.any()) for frame in frames)
