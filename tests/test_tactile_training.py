import numpy as np
import pytest
import torch
from helpers import command
from safetensors.torch import load_file

from objslam.lab.training.layers import TorchLayers
from objslam.lab.training.tactile_networks import NETWORKS, _turned_over, depth_batch, slip_batch
from objslam.perception.layers import WEIGHTS, shipped
from objslam.perception.touch.depth_network import conditions_of, relief_of
from objslam.perception.touch.lighting import guessed_lighting
from objslam.perception.touch.slip_network import cues_of, drag_of, look_of, scale_of


def depth(layers, background, change):
    return relief_of(layers, conditions_of(layers, background, guessed_lighting(layers, change)), change)[:2]


def cues(layers, background, change):
    pictures = background + 55 * change, background + 64 * change, background
    return cues_of(layers, *(look_of(layers, x, background, scale_of(layers, background)) for x in pictures))


def slip(layers, background, change):
    return drag_of(layers, cues(layers, background, change))


@pytest.mark.parametrize("seed", [0, 1], ids=["upright", "sideways"])
def test_the_networks_give_the_same_without_torch(seed):
    pressed = depth_batch(seed, 1)
    inputs = pressed.background, pressed.change[:1]
    for network in (depth, slip):
        layers, name = TorchLayers(), f"touch_{network.__name__}"
        layers.precision = torch.float32
        layers.weights.update(
            {k: x.float().to(inputs[0].device) for k, x in load_file(WEIGHTS / f"{name}.safetensors").items()}
        )
        plain = network(shipped(name), *(each[0].cpu().contiguous().numpy() for each in inputs))
        for found, expected in zip(plain, network(layers, *inputs), strict=True):
            assert np.allclose(found, expected[0].detach().cpu(), rtol=0.01, atol=0.01)


@pytest.mark.parametrize("network", NETWORKS)
def test_training_writes_weights_like_the_shipped_ones_whose_loss_is_far_lower(network, tmp_path):
    command("train", "touch", network, "--steps", 4, "--batch", 4, "--out", tmp_path / "new")
    (make_loss, make_batches), losses = NETWORKS[network], []
    (loss := make_loss())(*(batch := make_batches(16, 1)(10**7)))
    for path in (tmp_path / "new", WEIGHTS / f"touch_{network}.safetensors"):
        loss.layers.weights.load_state_dict(load_file(path))
        losses.append(loss(*batch).item())
    assert losses[1] < losses[0] - 0.5


def test_mirrored_cues_are_those_of_mirrored_pictures():
    pressed, layers = depth_batch(0, 1), TorchLayers()
    pictures = pressed.background, pressed.change[:1]
    batch = slip_batch(0, 1)._replace(cues=cues(layers, *pictures))
    mirrored = cues(layers, *(each.flip(2).transpose(1, 2) for each in pictures))
    assert torch.allclose(_turned_over(batch, 0b101).cues, mirrored, atol=0.02)
