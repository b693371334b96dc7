"""Which instances count, and what counts as seen, as in BOP's toolkit."""

import json

import numpy as np
import pytest
import trimesh

from objslam import Camera, Frame, InputError
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import rigid
from objslam.io.sources import bop
from objslam.io.sources.images import write_image
from objslam.lab.evaluation.bop import Reference, average_recalls, surface_errors, symmetries_of, vsd

PLACES = [(-150, 0, 500), (0, 0, 500), (150, 0, 500)]  # of three cubes 100 mm wide


def dataset_of(path, shares, depth):
    scene = path / "test/000001"
    for folder in (path / "models", *(scene / name for name in ("rgb", "depth", "mask_visib"))):
        folder.mkdir(parents=True)
    trimesh.creation.box((100, 100, 100)).export(path / "models/obj_000001.ply")
    poses = [{"obj_id": 1, "cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": place} for place in PLACES]
    for file, document in {
        path / "models/models_info.json": {1: {"diameter": 173.2}},
        scene / "scene_camera.json": {0: {"cam_K": [160, 0, 80, 0, 160, 60, 0, 0, 1], "depth_scale": 1}},
        scene / "scene_gt.json": {0: poses},
        scene / "scene_gt_info.json": {0: [{"visib_fract": share} for share in shares]},
    }.items():
        file.write_text(json.dumps(document))
    write_image(scene / "rgb/000000.png", np.zeros((120, 160, 3), np.uint8))
    write_image(scene / "depth/000000.png", np.full((120, 160), depth, np.uint16))
    for index in range(3):  # the first is the largest, whatever share of it that is
        write_image(scene / f"mask_visib/000000_{index:06d}.png", np.tri(120, 160, -30 * index, np.uint8))
    return path


def scored(dataset, found, name="mine.csv"):
    rows = [bop.Row(1, 0, 1, 1, rigid(None, np.multiply(PLACES[index], bop.MM))) for index in found]
    bop.write_results(dataset / name, rows)
    return average_recalls(dataset, dataset / name)


def test_a_barely_visible_instance_is_solved_but_not_scored(tmp_path):
    dataset = dataset_of(tmp_path, [0.09, 0.1, 0.8], 450)
    assert scored(dataset, [1, 2]) == {"targets": 2, "vsd": 1, "mssd": 1, "mspd": 1, "average_recall": 1}
    assert next(bop.targets(dataset, "test"))[3] == [0, 1, 2]


def test_the_target_list_counts_the_instances_that_are_most_visible(tmp_path):
    dataset, target = dataset_of(tmp_path, [0.3, 0.2, 0.8], 450), {"scene_id": 1, "im_id": 0, "obj_id": 1}
    (dataset / "test_targets_bop19.json").write_text(json.dumps([target | {"inst_count": 1}]))
    assert [scored(dataset, [index])["average_recall"] for index in range(3)] == [0, 0, 1]
    (dataset / "test_targets_bop19.json").write_text(json.dumps([target | {"inst_count": "all"}]))
    with pytest.raises(InputError, match="inst_count"):
        scored(dataset, [0])


@pytest.mark.parametrize(
    ("folder", "results", "recall"), [("tless", "a.csv", 1), ("itodd", "a.csv", 0), ("data", "a_itodd-test.csv", 0)]
)
def test_in_itodd_a_surface_10_mm_behind_the_depth_is_hidden(folder, results, recall, tmp_path):
    assert scored(dataset_of(tmp_path / folder, [0, 1, 0], 440), [1], results)["vsd"] == recall


def test_the_three_errors_have_the_values_that_the_toolkits_definitions_give_by_hand():
    plate = trimesh.creation.box((0.2, 0.1, 1e-6))
    turned = {"symmetries_discrete": [np.diag([-1.0, -1, 1, 1]).ravel().tolist()]}
    reference = Reference(Mesh(np.array(plate.vertices), np.array(plate.faces, np.int32)), 0.25, symmetries_of(turned))
    camera, truth = Camera(1000.0, 1000.0, 199.5, 99.5, 400, 200), rigid(None, (0, 0, 1))
    aside = rigid(np.diag([-1.0, -1, 1]), (0.05, 0, 1))
    assert surface_errors(reference, aside, truth, camera.matrix) == pytest.approx((0.05, 50), rel=1e-4)

    def errors(estimate, depth):
        return vsd(reference, estimate, truth, Frame(0.0, np.zeros((200, 400, 3), np.uint8), depth, camera))

    # They share 150 of 250 columns. Missing depth hides nothing, and something nearer hides both.
    unknown = np.zeros((200, 400), np.float32)
    assert errors(aside, unknown) == pytest.approx([1 - 150 / 250] * 10)
    assert errors(aside, unknown + 0.9 * (np.arange(400) < 200)) == pytest.approx([1 - 100 / 150] * 10)
    assert errors(aside, unknown + 0.9) == pytest.approx([1] * 10)
    # It is behind the depth, but counts as seen where the truth is. 30 mm is 12% of the diameter.
    behind = errors(rigid(None, (0, 0, 1.03)), unknown + 1)
    assert behind == pytest.approx([1, 1] + [1 - 1 / 1.03**2] * 8, abs=0.012)
