import json
from contextlib import nullcontext
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import trimesh
from helpers import best_iou, objslam
from pycocotools import mask as rle
from safetensors.torch import load_file

from objslam import Config, InputError
from objslam.geometry.meshing import mesh_field
from objslam.lab.evaluation.shapes import is_whole
from objslam.lab.simulation.catalogue import Catalogue
from objslam.lab.simulation.clutter_views import ClutterViews
from objslam.lab.training.completion_network import CompletionLoss, CompletionNetwork
from objslam.lab.training.detector import fine_tune_detector, start_from_imagenet, train_detector
from objslam.lab.training.detector_batches import example, joined, varied
from objslam.lab.training.detector_loss import DetectorLoss
from objslam.lab.training.labelled import read_labelled
from objslam.lab.training.loop import train
from objslam.lab.training.orthogonal import Orthogonal
from objslam.lab.training.shape_prior import Autoencoder, train_shape_prior
from objslam.perception.detection.detectors import make_detector
from objslam.perception.detection.layout import CATEGORIES
from objslam.perception.detection.maskrcnn import shrunk
from objslam.perception.detection.network import MaskRCNN
from objslam.shapes.outline import CODE_SIZE, OUTLINE_SIZE
from objslam.shapes.prior import ShapePrior
from objslam.shapes.volume_layout import CHANNELS, CONDITIONS


def test_a_short_training_gives_a_usable_prior(tmp_path):
    errors = train_shape_prior(tmp_path / "prior.safetensors", shapes=150, steps=300, hidden=16)
    assert max(errors.values()) < 2.5
    prior = ShapePrior(tmp_path / "prior.safetensors")
    assert is_whole(mesh_field(prior.field("mug", prior.gaussian("mug")[0], True)))


def test_an_interrupted_training_ends_where_an_unbroken_one_does(tmp_path):
    class Line(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.slope = torch.nn.Parameter(torch.zeros(1))

        def forward(self, target):
            return ((self.slope - target) ** 2).sum()

    def trained(stop_at=None):
        model, seen = Line(), []

        def batch_at(step):
            if step == stop_at:
                raise KeyboardInterrupt
            seen.append(step)
            return (torch.tensor(float(step % 7)),)

        train(model, batch_at, 80, 0.1, tmp_path / "line.checkpoint", max_gradient=10)
        return model.slope.item(), seen[0]

    unbroken, _ = trained()
    with pytest.raises(KeyboardInterrupt):
        trained(stop_at=41)
    assert trained() == (pytest.approx(unbroken), 40)


@pytest.fixture
def labels(posed, source):
    """The first frame's mug as a polygon named "Cup", and its box as run lengths named "Tin"."""
    masks = posed[1][0].masks
    mug, box = (
        (masks.labels == label).astype(np.uint8) for label in sorted(masks.categories, key=masks.categories.get)
    )
    outline = max(cv2.findContours(mug, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
    runs = rle.encode(np.asfortranarray(box))
    shapes = [[outline.ravel().tolist()], runs | {"counts": runs["counts"].decode()}]
    document = {
        "images": [{"id": 7, "file_name": "000000.png", "width": 640, "height": 480}],
        "categories": [{"id": 0, "name": "Cup"}, {"id": 1, "name": "Tin"}],
        "annotations": [{"image_id": 7, "category_id": i, "segmentation": each} for i, each in enumerate(shapes)],
    }
    (source / "labels.json").write_text(json.dumps(document))
    return source / "labels.json"


def test_coco_labels_are_read_with_their_depth(posed, labels):
    (frame,) = read_labelled(labels, Config(detector_classes={"tin": "can"}))
    assert sorted(frame.masks.categories.values()) == ["can", "mug"] and frame.depth.any()
    truth = shrunk(posed[1][0]).masks
    assert min(best_iou(truth.labels == label, frame.masks.labels) for label in truth.categories) > 0.85


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("segmentation", "bbox", "boxes"),
        ("000000.png", "gone.png", "missing"),
        ("640,", "320,", "320x480"),
        ("{", "", "read"),
    ],
)
def test_bad_coco_labels_name_the_cause(old, new, cause, labels):
    labels.write_text(labels.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_labelled(labels, Config())


def test_fine_tuning_learns_the_users_frames(labels, tmp_path):
    config, out = Config(detector_classes={"tin": "can"}), tmp_path / "tuned.safetensors"
    assert fine_tune_detector(out, 12, labels, config, models=8) == (1, 1)
    own = example(read_labelled(labels, config)[0], CATEGORIES, simulated=False)
    batch = varied(joined([own] * 2), torch.Generator().manual_seed(0))

    def loss(path):
        torch.manual_seed(0)
        with torch.no_grad():
            return DetectorLoss(MaskRCNN.load(path).eval())(*batch).item()

    assert loss(out) < 0.9 * loss(None)


def test_fine_tuning_learns_the_users_own_category(posed, labels, tmp_path):
    out = tmp_path / "tuned.safetensors"
    assert fine_tune_detector(out, 25, labels, Config(), models=8) == (1, 1)
    masks = make_detector(Config(detector="maskrcnn", detector_weights=out))(posed[1][0])
    assert sorted(masks.categories.values()) == ["mug", "tin"]


def test_a_training_from_scratch_lowers_the_loss(tmp_path):
    try:
        start_from_imagenet(first := MaskRCNN())
    except OSError as error:
        pytest.skip(str(error))
    train_detector(tmp_path / "new.safetensors", 24, 2, None, models=8)
    views = ClutterViews(seed=5, models=8).draw(np.random.default_rng(5), 4)
    batch = varied(joined([example(frame, CATEGORIES) for frame in views]), torch.Generator().manual_seed(0))
    with torch.no_grad():
        assert DetectorLoss(MaskRCNN.load(tmp_path / "new.safetensors"))(*batch) < 0.95 * DetectorLoss(first)(*batch)


def test_a_folder_of_meshes_joins_the_simulated_scenes(tmp_path):
    with pytest.raises(InputError, match="no meshes"):
        Catalogue(np.random.default_rng(0), 1, tmp_path)
    for name in ("soda_can_01", "bottle_cap", "plate_stack"):
        trimesh.creation.cylinder(0.03, 0.5).export(tmp_path / f"{name}.ply")
    catalogue = Catalogue(rng := np.random.default_rng(0), 1, tmp_path)
    drawn = {id(model): model for model in catalogue.draw(rng, {"can": 1, "file": 1, "slender": 1}, 60)}
    assert sorted(model.category for model in drawn.values() if model.size[2] > 0.3) == ["can", "other"]


def test_a_mirrored_view_keeps_its_geometry(posed):
    frame = shrunk(posed[1][0])
    plain = example(replace(frame, camera=frame.camera._replace(cx=100.0, cy=90.0)), CATEGORIES)
    batch = varied(joined([plain] * 40), torch.Generator().manual_seed(0))
    assert len(batch.camera.unique(dim=0)) == 4
    v, u = torch.meshgrid(torch.arange(240), torch.arange(320), indexing="ij")

    def off_axis(labels, camera):
        return torch.hypot(u - camera[2], v - camera[3])[labels > 0].mean().item()

    assert [*map(off_axis, batch.labels, batch.camera)] == pytest.approx(
        [off_axis(plain.labels[0], plain.camera[0])] * 40
    )


@pytest.mark.parametrize(
    "arguments",
    [("shape-prior", "--shapes", 40, "--steps", 60, "--hidden", 4), ("pose", "--objects", 2, "--steps", 4)],
    ids=lambda arguments: arguments[0],
)
def test_training_runs_in_two_processes(arguments, tmp_path, request):
    if arguments[0] == "pose":
        request.getfixturevalue("network")
        arguments += ("--cache", tmp_path / "tokens")
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    done = objslam("train", *arguments, "--out", tmp_path / "weights", program=(*torchrun, "-m", "objslam"))
    assert done.returncode == 0 and done.stdout.count("Wrote") == 1, done.stderr
    assert all(x.isfinite().all() for x in load_file(tmp_path / "weights").values())
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.parametrize("name", ["detector", "completion", "shape prior"])
def test_a_step_leaves_no_tensor_on_the_cpu_and_reads_none_back(name, monkeypatch):
    """The meta device refuses a CPU's tensors as a GPU does, and has no values to wait for."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which does not know that device
    frames = [(2, 3, 240, 320), (2, 1, 240, 320), (2, 4), (2, 240, 320), (2, 64, len(CATEGORIES))]
    outlines = [(4, 8, OUTLINE_SIZE), (4, 8, 3), (4, 8, CODE_SIZE)]
    model, sizes = {
        "detector": (DetectorLoss(MaskRCNN()), frames),
        "completion": (
            CompletionLoss(CompletionNetwork()),
            [(1, 32, 32, 32, CHANNELS), (1, CONDITIONS), (1, 32, 32, 32)],
        ),
        "shape prior": (Autoencoder(torch.rand(outlines[0]), 8), outlines),
    }[name]
    kinds = [torch.float32] * 3 + [torch.int64, torch.bool]
    optimiser = Orthogonal(model.to("meta").parameters(), 1e-3)
    model(*(torch.empty(size, dtype=kind, device="meta") for size, kind in zip(sizes, kinds, strict=False))).backward()
    assert all(each.grad.is_meta for each in model.parameters())
    optimiser.step()
