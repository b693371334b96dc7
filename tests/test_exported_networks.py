"""The ONNX graphs against the torch definitions. If one fails, run `python -m objslam.lab.training.export`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, objslam, views
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file

from objslam import Config, InputError, PoseEstimator
from objslam.geometry.painted import Painted
from objslam.perception.detection.detectors import make_detector
from objslam.perception.detection.network import MaskRCNN
from objslam.perception.detection.weights import opened_weights
from objslam.perception.pose import dino, proposer
from objslam.perception.pose.model import onboard
from objslam.perception.stages import Exported
from objslam.perception.torch_stages import InTorch

EXTRAS = "torch", "accelerate", "transformers", "mujoco", "pycocotools", "yourdfpy", "onnxscript"


def agreed(name, weights, *inputs):
    found, wanted = Exported(name, weights)(*inputs), InTorch(name, weights)(*inputs)
    assert len(found) == len(wanted)
    for one, other in zip(found, wanted, strict=True):
        assert one.shape == other.shape and np.abs(one - other).max() < 2e-3 * max(1, np.abs(other).max())
    return found


@pytest.fixture(scope="module")
def model():
    (toy,) = views("toy")[0].objects
    return onboard(Painted(toy.mesh, toy.colours.astype(np.float32)))


@pytest.mark.parametrize(("rows", "columns", "regions"), [(240, 320, 9), (360, 216, 1), (8, 8, 1)])
def test_the_detector_agrees_at_any_size(posed, rows, columns, regions):
    frame, window = posed[1][0], np.s_[100 : 100 + rows, 150 : 150 + columns]
    with opened_weights(None) as (weights, _):
        picture = frame.colour[window].copy(), frame.depth[window].copy(), np.float32(frame.camera[:4])
    scores, boxes, _, *maps = agreed("detector_trunk", weights, *picture)
    agreed("detector_head", weights, cells := np.argsort(-scores)[:regions], boxes[cells], *maps)


def test_weights_with_other_categories_run_in_the_same_graph(posed, tmp_path):
    shipped, own = MaskRCNN.load(None), MaskRCNN(("gear", "bolt"))
    own.load_state_dict({k: x for k, x in shipped.state_dict().items() if "categories" not in k}, strict=False)
    own.head.categories.bias.data = torch.tensor([-50.0, 50])
    own.save(path := tmp_path / "own.safetensors")
    assert set(make_detector(Config(detector="maskrcnn", detector_weights=path))(posed[1][0]).categories.values()) == {
        "bolt"
    }
    save_file({k: x[:1] for k, x in load_file(path).items() if x.ndim}, path, {"categories": "[]"})
    with pytest.raises(InputError, match="not this detector's weights"):
        make_detector(Config(detector="maskrcnn", detector_weights=path))


@pytest.mark.usefixtures("network")
def test_the_pose_network_agrees_and_our_dinov2_is_that_of_transformers(model):
    from transformers import AutoModel

    images, samples, anchors, _ = model.templates
    (looks,) = agreed("appearance", load_file(hf_hub_download(*proposer.DINO)), images)
    pixels = torch.tensor((images - dino.MEAN) / dino.DEVIATION).float().permute(0, 3, 1, 2)
    hidden = AutoModel.from_pretrained(proposer.DINO[0])(pixels, output_hidden_states=True).hidden_states[dino.BLOCKS]
    theirs = torch.nn.functional.layer_norm(hidden[:, 1:], (dino.WIDTH,)).detach().numpy()
    assert np.abs(looks[..., : dino.WIDTH] - theirs).max() < 2e-3

    weights, poses = load_file(proposer.SHIPPED), np.float32(model.T_object_templates)
    *memory, descriptors, _ = agreed("pose_templates", weights, looks, samples, anchors, poses)
    agreed("pose_query", weights, looks[:1], samples[:1], anchors[:1], *memory, descriptors[anchors[..., 6] > 0])


@pytest.mark.usefixtures("network")
def test_pose_weights_without_the_geometrys_attention_load(model, tmp_path):
    plain = {name: x for name, x in load_file(proposer.SHIPPED).items() if ".geometry." not in name}
    save_file(plain, path := tmp_path / "plain.safetensors")
    frame = views("toy")[1][0]
    assert len(PoseEstimator(Config(pose_weights=path)).proposer(model, frame, frame.masks.labels > 0, 3)) == 3


def test_a_plain_install_maps_with_its_detector_and_names_each_missing_extra(source, tmp_path):
    (site := tmp_path / "site").mkdir()
    for package in Path(np.__file__).parents[1].iterdir():
        if not package.name.startswith(EXTRAS):
            (site / package.name).symlink_to(package)

    def plain(*arguments):
        return objslam(*arguments, program=("-S", "-m", "objslam"), env={"PYTHONPATH": f"{ROOT}:{site}"})

    done = plain("run", source, "--out", tmp_path / "run", "--detector", "maskrcnn")
    assert done.returncode == 0 and len(list((tmp_path / "run/objects").glob("*.ply"))) == 2, done.stderr
    for extra, arguments in {
        "names": ("find", tmp_path / "run", "a mug"),
        "train": ("train", "pose", "--out", tmp_path / "pose.safetensors"),
        "robot": ("grasps", tmp_path / "run", "--gripper", tmp_path / "hand.urdf"),
        "gpu": ("detect", source, "--out", tmp_path / "masks", "--detector", "torchvision"),
    }.items():
        done = plain(*arguments)
        assert f"pip install 'objslam[{extra}]'" in done.stderr and "Traceback" not in done.stderr, done.stderr
