import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import MM, best_iou, categories, mapped, scored, views
from safetensors.torch import save_file
from scipy.ndimage import binary_dilation, binary_fill_holes, binary_opening
from typer.testing import CliRunner

from objslam import Camera, Config, Frame, InputError, Masks
from objslam.__main__ import app
from objslam.io.sources.images import read_masks
from objslam.lab.simulation.clutter_views import ClutterViews
from objslam.perception.detection.coco import quarter_turns, torchvision_network
from objslam.perception.detection.detectors import make_detector
from objslam.perception.detection.snapping import pasted, snap
from objslam.perception.detection.support import support_of
from objslam.perception.device import best_device, fastest_type

FOUR = ("mug", "bowl", "bottle", "can")


def detected(frame, **settings):
    return make_detector(Config(**settings))(frame)


def turned(frame):
    """A quarter turn anticlockwise."""
    fx, fy, cx, cy, width, height = frame.camera
    colour, depth, labels = (np.rot90(image).copy() for image in (frame.colour, frame.depth, frame.masks.labels))
    camera = Camera(fy, fx, cy, width - 1 - cx, height, width)
    return Frame(frame.time, colour, depth, camera, Masks(labels, frame.masks.categories))


@pytest.mark.parametrize("turns", range(4))
def test_the_shipped_network_finds_objects_at_any_roll(turns):
    frame = views(*FOUR, count=6, pose_noise=2 * MM)[1][1]
    for _ in range(turns):
        frame = turned(frame)
    masks = detected(frame, detector="maskrcnn")
    assert min(best_iou(frame.masks.labels == label, masks.labels) for label in frame.masks.categories) > 0.8
    assert set(masks.scores) == set(np.unique(masks.labels)) - {0} and len(masks.scores) == 4
    assert min(masks.scores.values()) > 0.8 and not masks.passing.any()
    assert turns + quarter_turns(support_of(frame)) in (0, 4)


def test_containers_robots_and_people_are_no_objects_and_only_the_last_two_are_passing():
    detect, counts = make_detector(Config(detector="maskrcnn")), np.zeros((5, 3))
    for frame in ClutterViews(seed=77, models=30).draw(np.random.default_rng(77), 48):
        masks = detect(frame)
        np.add.at(counts, (frame.masks.labels.clip(0, 4), (masks.labels > 0) + 2 * masks.passing), 1)
    background, container, robot, person, objects = counts / counts.sum(axis=1, keepdims=True)
    assert min(background[0], container[0]) > 0.97 and min(robot[2], person[2], objects[1]) > 0.6
    assert max(robot[1], person[1]) < 0.1


def test_a_detectors_distant_masks_are_dropped_and_the_users_own_are_kept(posed):
    frame = posed[1][0]
    assert not detected(frame, detector="maskrcnn", max_object_range=0.2).labels.any()
    for depth in (frame.depth, frame.depth * (frame.masks.labels == 0), 0 * frame.depth):
        masks = detected(replace(frame, depth=depth), max_object_range=0.2)
        assert masks.categories == frame.masks.categories and not masks.scores
        assert (masks.labels == frame.masks.labels).mean() > 0.999


def test_a_larger_plane_than_the_table_damages_no_mask(posed):
    frame = posed[1][0]
    beside = ~binary_dilation(frame.masks.labels > 0, iterations=5)
    through_the_objects = np.median(frame.depth[frame.masks.labels > 0])
    masks = detected(replace(frame, depth=np.where(beside, through_the_objects, frame.depth)))
    assert (masks.labels == frame.masks.labels)[frame.masks.labels > 0].all()


def test_weights_from_the_last_release_name_the_upgrade(tmp_path):
    save_file({"backbone.resnet.conv1.weight": torch.zeros(64, 11, 7, 7)}, path := tmp_path / "mine.safetensors")
    with pytest.raises(InputError, match="objslam train detector --data"):
        make_detector(Config(detector="maskrcnn", detector_weights=path))


def test_a_gpu_that_torch_cannot_run_on_is_passed_over(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert best_device.__wrapped__().type == "cpu" and "no kernel image" in caplog.text


def test_bfloat16_is_not_used_on_a_gpu_that_only_emulates_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert fastest_type(torch.device("cuda")) == torch.float32


def test_objects_without_depth_are_mostly_found():
    detect, found = make_detector(Config(detector="maskrcnn")), []
    for frame in (views("dark mug", "can", seed=seed)[1][0] for seed in range(1, 5)):
        labels = detect(frame).labels
        found.append(min(best_iou(frame.masks.labels == label, labels) for label in frame.masks.categories) > 0.7)
    assert sum(found) >= 3


def test_frames_without_masks_are_mapped_with_it():
    simulator, frames = views(*FOUR, count=6, pose_noise=2 * MM)
    result = mapped([replace(frame, masks=None) for frame in frames])
    score = scored(simulator, result)
    assert categories(simulator, result) == list(FOUR) and not score.spurious and score.median("chamfer") < 1.2 * MM


def test_a_coarse_mask_snaps_to_the_depth_edge():
    depth, truth = np.full((480, 640), 0.8, np.float32), np.zeros((480, 640), bool)
    truth[200:260, 300:360] = True
    depth[truth] = 0.7
    soft = np.pad(np.ones((10, 10), np.float32), 2, "linear_ramp")
    instance = pasted(soft, np.array([294.0, 194, 368, 268]), depth.shape, None, 1.0)
    plain = snap([instance], np.zeros_like(depth)).labels
    assert best_iou(truth, snap([instance], depth).labels) > max(0.95, best_iou(truth, plain) + 0.02)


def test_a_filled_handle_is_opened_and_a_bowls_floor_is_kept():
    _, frames = views("mug", "bowl", count=8, distance=0.45)
    opened = 0
    for frame in frames:
        label_of = {name: label for label, name in frame.masks.categories.items()}
        mug, bowl = (frame.masks.labels == label_of[name] for name in ("mug", "bowl"))
        hole = binary_fill_holes(mug) & (frame.masks.labels == 0)
        masks = detected(replace(frame, masks=Masks((mug | hole) + 2 * bowl)))
        assert (masks.labels[bowl] == 2).mean() > 0.99
        opened += (masks.labels[hole] == 0).sum()
    assert opened > 200


def test_a_handle_that_a_mask_missed_is_put_back():
    handles = restored = 0
    for frame in views("mug", count=8, distance=0.45)[1]:
        body = binary_opening(mug := frame.masks.labels > 0, np.ones((25, 25)))
        handle = mug & ~binary_dilation(body, iterations=12) & (frame.depth > 0)
        handles += handle.sum()
        restored += detected(replace(frame, masks=Masks(body))).labels[handle].sum()
    assert restored > 0.5 * handles > 500


def test_a_handle_that_was_taken_for_a_bowl_goes_back_to_its_mug():
    def parts(frame):
        mug = frame.masks.labels > 0
        return binary_opening(mug, np.ones((25, 25))), mug, binary_fill_holes(mug)

    frame = max(views("mug", count=8, distance=0.45)[1], key=lambda each: (parts(each)[2] ^ parts(each)[1]).sum())
    body, mug, filled = parts(frame)
    v, u = np.argwhere(filled & ~mug).mean(axis=0)
    loop = filled & ~body & (np.hypot(*(np.indices(mug.shape) - np.array([v, u])[:, None, None])) < 60)
    masks = detected(replace(frame, masks=Masks(body + 2 * loop, {1: "mug", 2: "bowl"}, {1: 0.9, 2: 0.8})))
    assert not (masks.labels == 2).any() and (masks.labels[loop & mug & (frame.depth > 0)] == 1).mean() > 0.5
    assert (detected(replace(frame, masks=Masks(body + 2 * loop))).labels == 2).any()  # the user's word stands


def test_the_command_writes_masks_and_overlays(posed, source, tmp_path):
    out = tmp_path / "masks"
    assert CliRunner().invoke(app, ["detect", str(source), "--out", str(out)]).exit_code == 0
    masks = read_masks(out / "000001.png")
    assert sorted(masks.categories.values()) == ["mug", "other"] and (out / "overlay/000001.jpg").stat().st_size
    assert best_iou(posed[1][1].masks.labels == 1, masks.labels) > 0.8
    for target, flags, cause in ((out, [], "not empty"), (source / "depth", ["--overwrite"], "own images")):
        error = CliRunner().invoke(app, ["detect", str(source), "--out", str(target), *flags]).exception
        assert isinstance(error, InputError) and cause in str(error)


def sure_of_one_class(scores, boxes, masks, index):
    """Set the last layers of an untrained Mask R-CNN so that every proposal is a full mask of one class."""
    with torch.no_grad():
        for layer in (scores, boxes, masks):
            layer.weight.zero_()
            layer.bias.zero_()
        scores.bias[index], masks.bias[:] = 20, 20


def small(frame):
    return replace(
        frame,
        colour=frame.colour[::2, ::2].copy(),
        depth=frame.depth[::2, ::2].copy(),
        camera=frame.camera.subsampled(2),
        masks=None,
    )


def test_torchvisions_network_is_read_from_a_file_and_cups_are_mugs(posed, tmp_path):
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    torch.manual_seed(0)
    network = maskrcnn_resnet50_fpn(weights_backbone=None)
    heads = network.roi_heads
    sure_of_one_class(
        heads.box_predictor.cls_score, heads.box_predictor.bbox_pred, heads.mask_predictor.mask_fcn_logits, 47
    )
    with torch.no_grad():
        network.rpn.head.bbox_pred.weight.zero_()
    torch.save({name: value.half() for name, value in network.state_dict().items()}, tmp_path / "coco.pth")
    frame, settings = small(posed[1][0]), {"detector": "torchvision", "detector_weights": tmp_path / "coco.pth"}
    assert set(detected(frame, **settings).categories.values()) == {"mug"}
    # With its one class ignored, what is left is the depth segments that fill in.
    masks = detected(frame, **settings, detector_classes={"Cup": "ignore"})
    assert not masks.categories and best_iou(posed[1][0].masks.labels[::2, ::2] == 1, masks.labels) > 0.6


def test_a_file_like_the_coco_weights_gives_the_network_that_torchvision_makes_of_them(monkeypatch):
    from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights, maskrcnn_resnet50_fpn

    state = maskrcnn_resnet50_fpn(weights_backbone=None).state_dict()
    state = {name: x for name, x in state.items() if "num_batches" not in name}
    state["backbone.body.bn1.running_var"][:8] = 1e-7  # as COCO's dead channels have
    coco = MaskRCNN_ResNet50_FPN_Weights.COCO_V1
    monkeypatch.setattr(type(coco), "get_state_dict", lambda *_, **__: state)
    image = torch.rand(1, 3, 64, 64)
    ours, theirs = (
        x.eval().backbone(image)["0"] for x in (torchvision_network(state), maskrcnn_resnet50_fpn(weights=coco))
    )
    assert torch.allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("own_config", [False, True])
def test_detectron2s_network_is_read_with_a_zoo_name_or_a_config(own_config, posed, tmp_path):
    pytest.importorskip("detectron2")
    from detectron2 import model_zoo
    from detectron2.modeling import build_model

    torch.manual_seed(0)
    settings, options = model_zoo.get_config(Config().detector_config), {}
    settings.MODEL.DEVICE = "cpu"
    if own_config:
        settings.merge_from_list(["MODEL.ROI_HEADS.NUM_CLASSES", 2, "INPUT.MIN_SIZE_TEST", 240])
        (tmp_path / "own.yaml").write_text(settings.dump())
        options = {"detector_config": str(tmp_path / "own.yaml"), "detector_classes": {"1": "can"}}
    network = build_model(settings)
    heads = network.roi_heads
    sure_of_one_class(
        heads.box_predictor.cls_score, heads.box_predictor.bbox_pred, heads.mask_head.predictor, 1 if own_config else 41
    )
    with torch.no_grad():
        network.proposal_generator.rpn_head.anchor_deltas.weight.zero_()
    torch.save({"model": network.state_dict()}, tmp_path / "model.pth")
    masks = detected(small(posed[1][0]), detector="detectron2", detector_weights=tmp_path / "model.pth", **options)
    assert set(masks.categories.values()) == {"can" if own_config else "mug"}


@pytest.mark.parametrize("detector", ["maskrcnn", "torchvision", "detectron2"])
def test_a_file_that_is_not_a_checkpoint_is_named(detector, tmp_path):
    if detector == "detectron2":
        pytest.importorskip("detectron2")
    (tmp_path / "weights.pth").write_text(json.dumps({"not": "weights"}))
    with pytest.raises(InputError, match=r"weights\.pth"):
        make_detector(Config(detector=detector, detector_weights=tmp_path / "weights.pth"))
