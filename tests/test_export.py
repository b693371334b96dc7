import json
from dataclasses import replace

import mujoco
import numpy as np
import pybullet
import pytest
import trimesh
from helpers import MM, ROOT, objslam

from objslam import InputError, Run, export_map
from objslam.geometry.transforms import apply, invert

NAME = '../<a b="c">&\n'


@pytest.fixture(scope="module")
def run(table):
    """With an awkward name on one object."""
    loaded = Run.load(table[0])
    objects = [replace(x, model=NAME) if x.category == "bowl" else x for x in loaded.map.objects]
    return replace(loaded, map=replace(loaded.map, objects=tuple(objects)))


def of(run, category):
    return next(item for item in run.map.objects if item.category == category)


def test_a_mujoco_scene_stands_still_and_its_vessels_are_hollow(run, tmp_path):
    spec, vessels = mujoco.MjSpec.from_file(str(export_map(run, "mujoco", tmp_path))), [of(run, "mug"), of(run, "bowl")]
    for item in vessels:
        ball = spec.worldbody.add_body(pos=apply(item.T_world_object, np.array([0, 0, item.scale[2] + 0.01])))
        ball.add_freejoint()
        ball.add_geom(size=[0.005, 0, 0])
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_forward(model, data)
    before = data.xpos.copy()
    mujoco.mj_step(model, data, round(2 / model.opt.timestep))
    assert np.linalg.norm(data.xpos - before, axis=1)[:-2].max() < 2 * MM
    assert (data.xpos[-2:, 2] < 0.025).all() and (data.xpos[-2:, 2] > 0.005).all()
    assert 0.05 < model.body(f"{vessels[0].id}_mug").mass[0] < 0.8
    assert model.body(f'{vessels[1].id}_../<a b="c">&').id > 0
    assert {path.parent.name for path in tmp_path.rglob("*.obj")} == {"meshes"}


def test_urdf_loads_in_pybullet_with_an_open_handle_and_the_obstacle(run, table, tmp_path):
    export_map(run, "urdf", tmp_path)
    client, mug = pybullet.connect(pybullet.DIRECT), of(run, "mug")
    try:
        fixed, bodies = pybullet.loadURDF(str(tmp_path / "surroundings.urdf")), {}
        for entry in json.loads((tmp_path / "poses.json").read_text()):
            bodies[entry["id"]] = pybullet.loadURDF(str(tmp_path / entry["urdf"]), entry["position"], entry["xyzw"])

        def hit(x, z):
            return pybullet.rayTest(*apply(mug.T_world_object, np.array([[x, -0.03, z], [x, 0.03, z]])))[0][0]

        x, z = mug.field.handle[:2, 8]
        assert hit(x, z) == bodies[mug.id] and hit((x + mug.scale[0] / 2) / 2, z) == -1
        box = table[1].objects[3].mesh.vertices
        middle = (box.min(axis=0) + box.max(axis=0)) / 2
        body, _, _, point, _ = pybullet.rayTest([*middle[:2], 1], [*middle[:2], -1])[0]
        assert body == fixed and abs(point[2] - box[:, 2].max()) < 0.012
        assert pybullet.getNumJoints(pybullet.loadURDF(str(tmp_path / "scene.urdf"))) == len(run.map.objects)
    finally:
        pybullet.disconnect(client)


def test_moveit_scenes_follow_its_grammar(run, tmp_path):
    lines, found = iter(export_map(run, "moveit", tmp_path).read_text().splitlines(True)[1:]), {}
    while (line := next(lines)) != ".\n":
        position, _, count, kind, sizes = (next(lines).split() for _ in range(5))
        vertices, faces = (np.array([next(lines).split() for _ in range(int(n))], float) for n in sizes)
        assert (count, kind, faces.max() < len(vertices)) == (["1"], ["mesh"], True)
        assert [len(next(lines).split()) for _ in range(4)] == [3, 4, 4, 1]
        found[line.removeprefix("* ").strip()] = np.array(position, float)
    assert len(found) == 5 and {"support", "obstacles"} < found.keys()
    assert np.allclose(found[f"{of(run, 'mug').id}_mug"], of(run, "mug").T_world_object[:3, 3], atol=1e-5)


def test_glb_has_the_colours_and_the_frame_asked_for(run, table, tmp_path):
    mug = of(run, "mug")
    scene = trimesh.load_scene(export_map(run, "glb", tmp_path, f"object:{mug.id}"))
    assert np.allclose(scene.graph[f"{mug.id}_mug"][0], np.eye(4), atol=1e-6)
    shown = ((scene.geometry[f"{mug.id}_mug"].visual.vertex_colors[:, :3] / 255) ** (1 / 2.2)).mean(axis=0)
    true = table[1].objects[0].colours.mean(axis=0)
    assert np.allclose(shown / shown.sum(), true / true.sum(), atol=0.04)


def test_graspnet_gets_whole_shapes_in_both_of_its_forms(run, table, tmp_path):
    cloud, mug = np.load(export_map(run, "graspnet", tmp_path, "camera")), of(run, "mug")
    points = apply(run.poses[-1], cloud["xyz"][cloud["segment_ids"] == mug.id])
    assert np.abs(mug.distance(points)).mean() < 0.5 * MM and np.ptp(points[:, 2]) > 0.95 * mug.scale[2]
    view = np.load(tmp_path / "view.npz")
    v, u = np.nonzero(view["segmap"] == mug.id)
    seen = np.column_stack([u, v, np.ones(len(u))]) @ np.linalg.inv(view["K"]).T * view["depth"][v, u, None]
    assert np.abs(mug.distance(apply(run.poses[-1] @ view["T_frame_camera"], seen))).mean() < 0.5 * MM


def test_a_frame_from_a_file_and_no_overwriting(run, table, tmp_path):
    np.savetxt(tmp_path / "frame.txt", invert(run.poses[0]))
    arguments = table[0], "--format", "glb", "--out", tmp_path, "--frame", tmp_path / "frame.txt"
    assert objslam(*arguments, program=[ROOT / "apps/export_map.py"]).returncode == 0
    T = trimesh.load_scene(tmp_path / "scene.glb").graph[f"{of(run, 'mug').id}_mug"][0]
    assert np.allclose(run.poses[0] @ T, of(run, "mug").T_world_object, atol=1e-5)
    with pytest.raises(InputError, match="--overwrite"):
        export_map(run, "glb", tmp_path)
    with pytest.raises(InputError, match="object:"):
        export_map(run, "moveit", tmp_path, "base_link")


@pytest.mark.parametrize("format", ["urdf", "mujoco"])
def test_overwriting_an_export_removes_the_files_of_objects_that_left(format, run, tmp_path):
    fewer = replace(run, map=replace(run.map, objects=run.map.objects[:1]))
    export_map(run, format, tmp_path / "again")
    mine = {"object_99.urdf", "meshes/99.obj"}
    for name in mine:
        (tmp_path / "again" / name).write_text("mine")
    folders = [export_map(fewer, format, tmp_path / name, overwrite=True).parent for name in ("again", "fresh")]
    again, fresh = ({path.relative_to(folder).as_posix() for path in folder.rglob("*.*")} for folder in folders)
    assert again == fresh | mine


def test_meshes_that_the_other_simulators_scene_names_stay(run, tmp_path):
    scene = export_map(run, "mujoco", tmp_path)
    export_map(run, "urdf", tmp_path)
    export_map(replace(run, map=replace(run.map, objects=run.map.objects[:1])), "urdf", tmp_path, overwrite=True)
    assert mujoco.MjModel.from_xml_path(str(scene)).nbody == len(run.map.objects) + 1
