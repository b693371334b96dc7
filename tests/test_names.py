"""Names and outlines from the published models, which are downloaded."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import best_iou, command, views
from typer.testing import CliRunner

from objslam import Config, InputError, ObjectMap, run
from objslam.__main__ import app
from objslam.io.sources.images import read_masks
from objslam.perception.names import shared_namer
from objslam.perception.outlining import Outliner


def downloaded(model):
    try:
        return model()
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def namer():
    return downloaded(lambda: shared_namer(None))


def test_colour_words_tell_objects_apart(namer, tmp_path):
    (frame,) = views("mug", "mug", distance=0.45)[1]
    colour, grey = frame.colour.copy(), frame.colour.mean(axis=2, keepdims=True)
    for label, tint in ((1, (220, 30, 30)), (2, (30, 60, 220))):
        mask = frame.masks.labels == label
        colour[mask] = (grey[mask] / grey[mask].max() * tint).astype(np.uint8)
    result = run([replace(frame, colour=colour)], tmp_path / "run", Config(mapper_process=False, code_only=True))
    for object_map in (result.map, ObjectMap.load(tmp_path / "run")):
        (red,), (blue,) = object_map.find("the red mug"), object_map.find("a blue mug")
        assert red.colour[0] > 3 * red.colour[2] and blue.colour[2] > 3 * blue.colour[0]
        assert object_map.find("a hammer") == []


def test_find_names_the_object_or_says_that_there_is_none(namer, saved):
    (mug,) = (item for item in saved[1].map.objects if item.category == "mug")
    assert command("find", saved[0], "a mug").startswith(f"{mug.id} mug at")
    result = CliRunner().invoke(app, ["find", str(saved[0]), "a banana"])
    assert result.exit_code == 1 and "None of the 2 objects" in result.stdout


def test_detect_gives_each_mask_one_of_the_names(namer, posed, source, tmp_path):
    (names := tmp_path / "names.txt").write_text("hammer\n\n coffee mug \nbox\n")
    command("detect", source, "--out", tmp_path / "out", "--names", names, "--detector", "masks")
    expected = {label: {"mug": "coffee mug", "other": "box"}[x] for label, x in posed[1][0].masks.categories.items()}
    assert read_masks(tmp_path / "out/000000.png").categories == expected


def test_a_box_adds_a_mask_and_a_click_replaces_it(posed, source, tmp_path):
    downloaded(Outliner)
    image, masks, truth = source / "rgb/000000.png", tmp_path / "new/000000.png", posed[1][0].masks.labels
    v, u = np.nonzero(truth == 1)
    command("outline", image, "--masks", masks, "--box", u.min(), v.min(), u.max(), v.max(), "--category", "mug")
    assert best_iou(truth == 1, read_masks(masks).labels) > 0.85 and read_masks(masks).categories == {1: "mug"}
    v, u = np.median(np.argwhere(truth == 2), axis=0)
    command("outline", image, "--masks", masks, "--click", f"{u},{v}", "--label", 1)
    assert best_iou(truth == 2, labels := read_masks(masks).labels) > 0.8 and labels[truth == 1].mean() < 0.05


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("outline rgb/000000.png --masks m.png --click 3", "X,Y"),
        ("outline rgb/000000.png --masks m.png --click 700,3", "outside"),
        ("outline rgb/000000.png --masks m.png", "which object"),
        ("outline rgb/000000.png --masks rgb/000000.png --click 3,3", "of their own"),
        ("outline rgb/000000.png --masks m.png --click 3,3 --model rgb", "config.json"),
        ("detect . --out out --names empty.txt", "is empty"),
    ],
)
def test_mistakes_are_named(arguments, cause, source, monkeypatch):
    monkeypatch.chdir(source)
    (source / "empty.txt").write_text("\n")
    with pytest.raises(InputError, match=cause):
        command(*arguments.split())
