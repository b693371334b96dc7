import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import MM, command, mapped, objslam, views
from scipy.spatial.transform import Rotation

from objslam import Config, InputError, ObjectMap, PoseEstimator, Slam, load_model, open_recording
from objslam.core.mesh_files import read_mesh
from objslam.geometry.field import nearest
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import about_z, apply, invert, rigid, turn
from objslam.io.sources import bop
from objslam.io.sources.images import write_image
from objslam.lab.evaluation.bop import Reference, average_recalls, surface_errors, symmetries_of
from objslam.lab.simulation.stage import Stage, around, thing
from objslam.perception.pose.model import onboard

GRID = Config(pose_proposals="grid")
T_MESH_WORLD = rigid(Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix(), (0.3, -0.2, 0.5))  # an origin far away


def save(item, path, scale=1):
    vertices = scale * apply(T_MESH_WORLD, item.mesh.vertices)
    trimesh.Trimesh(vertices, item.mesh.faces, vertex_colors=item.colours.astype(np.uint8), process=False).export(path)
    return path


def gap(T_world_mesh, item):
    """How far the worst vertex is from its place."""
    return np.linalg.norm(apply(T_world_mesh @ T_MESH_WORLD, item.mesh.vertices) - item.mesh.vertices, axis=1).max()


@pytest.fixture(scope="module")
def scene():
    return views("toy", "tool", "mug", count=3, seed=11)


@pytest.fixture(scope="module")
def dataset(scene, tmp_path_factory):
    """Its first two objects in its three views, as a BOP data set."""
    (simulator, frames), root = scene, tmp_path_factory.mktemp("bop")
    folder, cameras, truth, info = root / "test/000003", {}, {}, {}
    for name in (root / "models", folder / "rgb", folder / "depth", folder / "mask_visib"):
        name.mkdir(parents=True)
    for number, item in enumerate(simulator.objects[:2], 1):
        save(item, root / f"models/obj_{number:06d}.ply", 1000)
        info[number] = {"diameter": 1000 * np.linalg.norm(np.ptp(item.mesh.vertices, axis=0))}
    for image, frame in enumerate(frames):
        write_image(folder / f"rgb/{image:06d}.png", frame.colour)
        write_image(folder / f"depth/{image:06d}.png", np.rint(frame.depth * 10_000).astype(np.uint16))
        for index in (0, 1):
            mask = 255 * (simulator.true_labels(image) == index + 1).astype(np.uint8)
            write_image(folder / f"mask_visib/{image:06d}_{index:06d}.png", mask)
        W = invert(simulator.poses[image])
        cameras[image] = {"cam_K": frame.camera.matrix.ravel().tolist(), "depth_scale": 0.1}
        cameras[image] |= {"cam_R_w2c": W[:3, :3].ravel().tolist(), "cam_t_w2c": (1000 * W[:3, 3]).tolist()}
        T = W @ invert(T_MESH_WORLD)
        truth[image] = [
            {"obj_id": n, "cam_R_m2c": T[:3, :3].ravel().tolist(), "cam_t_m2c": (1000 * T[:3, 3]).tolist()}
            for n in (1, 2)
        ]
    for path, content in {
        "models/models_info": info,
        folder / "scene_gt": truth,
        folder / "scene_camera": cameras,
    }.items():
        (root / f"{path}.json").write_text(json.dumps(content))
    return root


@pytest.fixture(scope="module")
def toy(dataset):
    return load_model(dataset / "models/obj_000001.ply", MM)


def test_the_network_alone_comes_near_and_spares_the_grid(network, scene, toy):
    simulator, frames = scene
    for index, frame in enumerate(frames):
        mask, truth = simulator.true_labels(index) == 1, invert(T_MESH_WORLD @ simulator.poses[index])
        assert min(turn(invert(truth) @ T) for T in network.proposer(toy, frame, mask, 5)) < np.radians(30)
        pose = network.estimate(toy, frame, mask)
        assert gap(simulator.poses[index] @ pose.T_camera_mesh, simulator.objects[0]) < 3 * MM
        assert pose.score > 0.7 and not pose.used_grid


def test_a_wrong_object_scores_low_and_an_empty_mask_gives_nothing(scene, toy):
    (simulator, frames), estimator = scene, PoseEstimator(GRID)
    assert estimator.estimate(toy, frames[0], simulator.true_labels(0) == 3).score < 0.2
    assert estimator.estimate(toy, frames[0], simulator.true_labels(0) == 9) is None


def test_a_mug_that_hides_its_handle_has_alternatives_and_one_that_shows_it_has_none():
    item, stage = thing("mug", (0, 0, 0), 3), Stage(width=640)
    plain = replace(item, colours=np.full_like(item.colours, 200))
    model, poses = onboard(Painted(plain.mesh, np.float32(plain.colours))), []
    middle = np.median(plain.mesh.vertices, axis=0)
    x, y, _ = plain.mesh.vertices[np.linalg.norm((plain.mesh.vertices - middle)[:, :2], axis=1).argmax()] - middle
    for aside in (180, 90):
        frame = stage.shoot([plain], around(np.degrees(np.arctan2(y, x)) + aside, middle, elevation=10))
        poses.append(PoseEstimator(GRID).estimate(model, frame, frame.masks.labels > 0))
    hidden, shown = poses
    assert hidden.score < 0.7 and hidden.fit > 0.9 and hidden.score + sum(x.score for x in hidden.alternatives) > 0.8
    assert shown.score > 0.9 and not shown.alternatives


def test_a_data_set_is_solved_without_its_true_poses_or_dinov2(dataset, tmp_path):
    blind = shutil.copytree(dataset, tmp_path / "blind")
    (blind / "test/000003/scene_gt.json").write_text(json.dumps({i: [{"obj_id": 1}, {"obj_id": 2}] for i in range(3)}))
    offline = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    done = objslam("pose", blind, "--out", tmp_path / "r.csv", env=offline)
    assert done.returncode == 0 and "rotation grid alone" in done.stderr, done.stderr
    recalls = json.loads(command("eval", "bop", dataset, tmp_path / "r.csv"))
    assert recalls["targets"] == 6 and recalls["average_recall"] > 0.9


def test_another_estimators_poses_are_refined(dataset, tmp_path):
    truths, off = bop.BopScene(dataset / "test/000003"), rigid(None, (0.012, -0.01, 0.015))
    rough = [bop.Row(3, i, n + 1, 1, off @ T) for i in range(3) for n, T in enumerate(truths.read_truth(i))]
    bop.write_results(tmp_path / "rough.csv", rough)
    command("pose", dataset, "--out", tmp_path / "fine.csv", "--initial", tmp_path / "rough.csv")
    assert average_recalls(dataset, tmp_path / "rough.csv")["average_recall"] < 0.7
    assert average_recalls(dataset, tmp_path / "fine.csv")["average_recall"] > 0.9


def test_one_frame_gives_json_and_a_picture(scene, dataset, tmp_path):
    (tmp_path / "grid.json").write_text(GRID.model_dump_json())
    arguments = "pose", dataset / "test/000003", "--mesh", dataset / "models/obj_000001.ply", "--frame", 1
    arguments += "--config", tmp_path / "grid.json", "--out", tmp_path / "pose.json"
    with pytest.raises(InputError, match="1000 times too large, so try --mesh-unit mm"):
        command(*arguments)
    command(*arguments, "--mesh-unit", "mm")
    found = json.loads((tmp_path / "pose.json").read_text())
    assert found["label"] == 1 and gap(np.array(found["T_world_mesh"]), scene[0].objects[0]) < 3 * MM
    assert (tmp_path / "pose.jpg").exists()


def test_a_mesh_far_smaller_than_what_is_seen_names_the_unit(scene, tmp_path):
    simulator, frames = scene
    model = load_model(save(simulator.objects[0], tmp_path / "inches.ply", 1 / 0.0254), MM)
    with pytest.raises(InputError, match=r"25\.4 times too small, so try --mesh-unit in"):
        PoseEstimator(GRID).estimate(model, frames[0], simulator.true_labels(0) == 1)


def test_symmetric_errors_forgive_only_the_symmetry():
    ring = Mesh(np.array([[np.cos(a), np.sin(a), 0] for a in np.arange(8)]) * 0.05, np.zeros((0, 3), int))
    truth, K = rigid(None, (0, 0, 0.5)), np.diag([500, 500, 1])
    axial = symmetries_of({"symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]})
    assert surface_errors(Reference(ring, 0.1, axial), truth @ about_z(1), truth, K)[0] < 0.6 * MM
    plain = surface_errors(Reference(ring, 0.1, symmetries_of({})), truth @ about_z(np.pi), truth, K)
    assert plain == pytest.approx((0.1, 100))


@pytest.mark.parametrize("suffix", [".obj", ".PLY", ".stl", ".glb", ".off"])
def test_an_open_inside_out_mesh_in_two_parts_keeps_its_frame(suffix, tmp_path):
    box, peg = trimesh.creation.box([0.1, 0.06, 0.04]), trimesh.creation.box([0.02, 0.02, 0.09])
    box.invert()
    peg.update_faces(peg.face_normals[:, 2] > -0.5)
    (box + peg.apply_translation([0.03, 0, 0.04])).apply_translation([1, 0, 0]).export(tmp_path / f"m{suffix}")
    assert np.allclose(read_mesh(tmp_path / f"m{suffix}").mesh.vertices.min(axis=0), [0.95, -0.03, -0.02])
    model, probes = load_model(tmp_path / f"m{suffix}"), np.array([[0.98, 0, 0.01], [0.98, 0, 0.03], [1.03, 0, 0.06]])
    assert nearest(model.field, probes - model.centre).distance == pytest.approx([-0.01, 0.01, -0.01], abs=0.7 * MM)


def test_symmetries_are_found():
    def count(shape):
        return len(
            onboard(
                Painted(Mesh(shape.vertices, np.array(shape.faces, np.int32)), np.zeros_like(shape.vertices))
            ).symmetries
        )

    assert count(trimesh.creation.box([0.1, 0.06, 0.04])) == 4
    assert count(trimesh.creation.cone(0.03, 0.1, sections=64)) >= 36


def test_files_that_are_no_meshes_name_the_cause(tmp_path):
    (tmp_path / "text.ply").write_text("hello")
    trimesh.PointCloud(np.eye(3)).export(tmp_path / "points.ply")
    for name, cause in {"text.ply": "not a readable mesh", "points.ply": "triangles", "gone.obj": "no such"}.items():
        with pytest.raises(InputError, match=cause):
            load_model(tmp_path / name)


def test_known_objects_are_named_and_placed_and_survive_saving(scene, dataset, tmp_path):
    simulator, frames = scene
    result = mapped(frames, models=dataset / "models", mesh_unit="mm", pose_proposals="grid")
    result.map.save(tmp_path)
    with Slam(Config(mapper_process=False), resume=result) as slam:
        resumed = slam.finish().map
    for object_map in (ObjectMap.load(tmp_path), resumed):
        named = {item.name: item for item in object_map.objects}
        assert sorted(named) == ["mug", "obj_000001", "obj_000002"]
        assert gap(named["obj_000001"].T_world_object, simulator.objects[0]) < 2 * MM
        assert np.abs(named["obj_000002"].distance(simulator.objects[1].mesh.vertices)).mean() < 0.7 * MM


def test_an_object_scanned_once_is_recognised_later(posed, saved):
    folder, first = saved
    later = mapped(posed[1][1:2], models=folder, pose_proposals="grid")
    mug = next(item for item in first.map.objects if item.category == "mug")
    assert [item.model for item in later.map.objects if item.category == "mug"] == [str(mug.id)]


def test_a_bop_scene_is_a_source(scene, dataset):
    frames = list(open_recording(dataset / "test/000003"))
    assert np.allclose([each.T_world_camera for each in frames], scene[0].poses)
    assert np.allclose(frames[2].depth, scene[1][2].depth, atol=1e-4) and frames[2].masks.labels.max() == 2
