import json

import numpy as np
import pytest
import trimesh
from helpers import MM, command
from scipy.spatial.transform import Rotation

from objslam import InputError, ObjectMap
from objslam.geometry.field import values
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.geometry.transforms import apply, exp, invert, rigid
from objslam.io.sources.images import write_image
from objslam.io.sources.poses import read_poses, write_poses
from objslam.lab.simulation.things import make_thing
from objslam.perception.pose.model import load_model
from objslam.runtime.locating import locate, locator_for
from objslam.tracking import sliding
from objslam.tracking.sliding import Locator

T_WORLD_OBJECT = rigid(Rotation.from_rotvec([2, -1, 0.5]).as_matrix(), (0.4, -0.2, 0.3))
NUDGE = exp(np.array([0.08, -0.08, 0.08, 0.006, 0.006, -0.005]))
STRIDE = 2.6 * MM


def way_over(gel, mesh, steps):
    top = mesh.vertices[:, 2].argmax()
    return list(gel.wander(mesh, gel.aim(mesh, mesh.vertices[top], vertex_normals(mesh)[top], 0.9 * MM), STRIDE, steps))


def reported(poses):
    noise = np.random.default_rng(0).normal(size=(len(poses), 6)) * np.repeat([0.0005, 0.2 * MM], 3)
    return [T @ exp(each) for T, each in zip(poses, noise, strict=True)]


@pytest.fixture(scope="module")
def toy(tactile_sensor, tmp_path_factory):
    """Its mesh, its file, and a finger's poses on it and its images."""
    gel, mesh = tactile_sensor[0], make_thing(np.random.default_rng(2), "toy", 40_000).mesh
    trimesh.Trimesh(*mesh).export(path := tmp_path_factory.mktemp("toy") / "toy.ply")
    poses = way_over(gel, mesh, 80)
    return mesh, path, poses, [gel.press(mesh, T) for T in poses]


def gap(mesh, T_found, T_true):
    return np.linalg.norm(apply(T_found, mesh.vertices) - apply(T_true, mesh.vertices), axis=1).mean()


def test_the_command_finds_the_pose_and_is_never_sure_of_a_wrong_one(toy, tactile_sensor, tmp_path):
    (mesh, path, poses, images), times = toy, np.arange(61) / 10
    (tmp_path / "finger").mkdir()
    for index, image in enumerate([tactile_sensor[0].photograph(), *images[:60]]):
        write_image(tmp_path / f"finger/{index}.jpg", image)
    write_poses(tmp_path / "finger/poses.txt", times, T_WORLD_OBJECT @ reported([poses[0], *poses[:60]]))
    tactile_sensor[1].save(tmp_path / "gel.sensor")
    (tactile := tmp_path / "tactile.json").write_text('[{"sensor": "gel.sensor", "source": "finger"}]')
    out = tmp_path / "out"
    assert "has settled" in command("touch", "locate", tactile, "--model", path, "--out", out)
    track, lines = (
        read_poses(out / "track.txt"),
        [*map(json.loads, (out / "hypotheses.jsonl").read_text().splitlines())],
    )
    assert len(track.poses) == len(lines) == 60 and json.loads((out / "stats.json").read_text())["frames"] == 61
    assert gap(mesh, track.poses[-1], T_WORLD_OBJECT) < 1 * MM
    assert all(gap(mesh, T, T_WORLD_OBJECT) < 6 * MM for T, x in zip(track.poses, lines, strict=True) if x["settled"])
    assert not lines[2]["settled"] and len(lines[2]["hypotheses"]) > 10 and lines[2]["hypotheses"][0]["weight"] < 0.3
    assert lines[-1]["hypotheses"][0]["weight"] > 0.9
    with pytest.raises(InputError, match="exists already"):
        locate(tactile, locator_for(path), out)


def test_it_follows_an_object_that_gives_way_over_a_trail_longer_than_it_remembers(toy, tactile_sensor, monkeypatch):
    (mesh, path, poses, images), sensor = toy, tactile_sensor[1]
    monkeypatch.setattr(sliding, "STOPS", 60)
    locator, imprints = Locator(load_model(path)), [sensor.imprint(image) for image in images]
    for T_world_object, way in ((T_WORLD_OBJECT, 1), (T_WORLD_OBJECT @ NUDGE, -1), (T_WORLD_OBJECT @ NUDGE, 1)):
        for imprint, T in zip(imprints[::way], reported(poses[::way]), strict=True):
            location = locator.add(sensor, imprint, T_world_object @ T)
        assert location.settled and gap(mesh, location.T_world_object, T_world_object) < 1 * MM


def test_a_flat_face_leaves_the_pose_in_doubt_and_another_object_is_not_believed(toy, tactile_sensor, tmp_path):
    (gel, sensor), box = tactile_sensor, trimesh.creation.box([0.09, 0.07, 0.05])
    box.export(tmp_path / "box.ply")
    mesh, model = Mesh(np.array(box.vertices), np.array(box.faces, np.int32)), load_model(tmp_path / "box.ply")
    T, locator = gel.aim(mesh, np.array([0, 0, 0.025]), np.array([0.0, 0, 1]), 0.8 * MM), Locator(model)
    imprint = sensor.imprint(gel.press(mesh, T))
    for pose in reported([T @ rigid(None, (k * STRIDE, 0, 0)) for k in range(-4, 5)] + [T] * 40):
        location = locator.add(sensor, imprint, pose)
        assert not location.settled and location.hypotheses[0].weight < 0.3
    felt = apply(invert(location.T_world_object), T[:3, 3] + [0, 0, 0.8 * MM])
    assert abs(values(model.field, felt - model.centre)) < 0.5 * MM
    locator = Locator(model)
    assert not any(locator.add(sensor, sensor.imprint(x), T).settled for T, x in zip(*toy[2:], strict=True))


def test_an_object_of_a_saved_map_is_found_again(saved, tactile_sensor):
    (gel, sensor), folder = tactile_sensor, saved[0]
    item = next(each for each in ObjectMap.load(folder).objects if each.category == "mug")
    with pytest.raises(InputError, match="say with --object which"):
        locator_for(folder)
    locator = locator_for(folder, object_id=item.id)
    for T in way_over(gel, item.mesh, 90):
        location = locator.add(sensor, gel.imprint(item.mesh, T), T_WORLD_OBJECT @ T)
    moved = apply(item.T_world_object @ invert(T_WORLD_OBJECT) @ location.T_world_object, item.mesh.vertices)
    assert np.abs(item.distance(moved)).mean() < 2 * MM
