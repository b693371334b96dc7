import json
from dataclasses import replace

import mujoco
import numpy as np
import pybullet
import pytest
import trimesh
from helpers import MM, ROOT, objslam
from scipy.spatial import KDTree

from benchmarks.export import drifts
from objslam import Background, Config, InputError, Run, export_map
from objslam import run as map_frames
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply, invert, rigid
from objslam.io.export.hulls import cast, hull_of, overlap
from objslam.io.export.pieces import convex_hulls
from objslam.lab.simulation.stage import FIXTURE, Stage, around, block, can

NAME = '../<a b="c">&\n'
T_Z_UP_GLTF = trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])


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


def moveit_scene(run, folder):
    """The position and the mesh of each name."""
    lines, found = iter(export_map(run, "moveit", folder).read_text().splitlines(True)[1:]), {}
    while (line := next(lines)) != ".\n":
        position, _, count, kind, sizes = (next(lines).split() for _ in range(5))
        vertices, faces = (np.array([next(lines).split() for _ in range(int(n))], float) for n in sizes)
        assert (count, kind, faces.max() < len(vertices)) == (["1"], ["mesh"], True)
        assert [len(next(lines).split()) for _ in range(4)] == [3, 4, 4, 1]
        found[line.removeprefix("* ").strip()] = np.array(position, float), trimesh.Trimesh(vertices, faces)
    return found


def test_moveit_scenes_follow_its_grammar(run, tmp_path):
    found = moveit_scene(run, tmp_path)
    assert len(found) == 5 and {"support", "obstacles"} < found.keys()
    assert np.allclose(found[f"{of(run, 'mug').id}_mug"][0], of(run, "mug").T_world_object[:3, 3], atol=1e-5)


@pytest.mark.parametrize("first_format", [False, True])
def test_glb_has_the_colours_and_the_frame_asked_for(first_format, run, table, tmp_path):
    mug = of(run, "mug")
    if first_format:  # which has neither colours nor a background
        mug = replace(mug, stored_surface=mug.surface._replace(colours=None))
        run = replace(run, map=replace(run.map, objects=(mug,), background=Background()))
    scene = trimesh.load_scene(export_map(run, "glb", tmp_path, f"object:{mug.id}"))
    assert np.allclose(T_Z_UP_GLTF @ scene.graph[f"{mug.id}_mug"][0], np.eye(4), atol=1e-6)
    assert scene.geometry["support"].copy().apply_transform(scene.graph["support"][0]).extents.argmin() == 1
    top = apply(invert(mug.T_world_object), table[1].objects[3].mesh.vertices)
    assert KDTree(scene.geometry["obstacles"].vertices).query(top[top[:, 2].argmax()])[0] < 0.015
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
    assert np.allclose(run.poses[0] @ T_Z_UP_GLTF @ T, of(run, "mug").T_world_object, atol=1e-5)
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


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """In a robot's frame: its base, which is 16 cm wide, a can, a wall, a post and a 3 mm cable in the air."""
    fixed = [
        block((0.16, 0.16, 0.2), (0, 0, 0), category=FIXTURE),
        block((0.02, 0.2, 0.1), (0.55, 0, 0), category=FIXTURE),
        block((0.04, 0.04, 0.1), (0.4, 0.25, 0), category=FIXTURE),
        block((0.16, 0.003, 0.003), (0.4, -0.12, 0.12), category=FIXTURE),
    ]
    stage, things = Stage(640), [can(0.03, 0.1, (0.42, 0, 0)), *fixed]
    frames = [stage.shoot(things, around(degrees, (0.36, 0, 0.04), 0.65)) for degrees in (-90, -45, 10)]
    return map_frames(frames, tmp_path_factory.mktemp("cell"), Config(mapper_process=False))


def gaps(found, *points):
    return KDTree(found["obstacles"][1].vertices).query(points)[0]


def test_moveit_gets_a_cable_but_not_the_robots_base_or_the_table_under_it(cell, tmp_path):
    found, base = moveit_scene(cell, tmp_path), (0.08, 0, 0.1)
    assert cell.map.background.distance(base)[0] < 5 * MM and gaps(found, base)[0] > 0.1
    cable = np.linspace((0.33, -0.12, 0.12), (0.47, -0.12, 0.12))
    assert gaps(found, (0.55, 0, 0.1), (0.4, 0.25, 0.1), *cable).max() < 0.012
    table = trimesh.sample.sample_surface(found["support"][1], 20_000, seed=0)[0]
    assert 0.09 < np.abs(table[:, :2]).max(axis=1).min() < 0.16


def test_what_stands_on_the_origin_stays_if_the_camera_works_there(cell, tmp_path):
    T = rigid(None, (-0.4, -0.25, 0))
    keyframes = [replace(x, T_world_camera=T @ x.T_world_camera) for x in cell.keyframes]
    found = moveit_scene(replace(cell, map=cell.map.moved(T), keyframes=keyframes), tmp_path)
    assert gaps(found, (0, 0, 0.1))[0] < 0.012


def test_moveit_obstacles_keep_to_the_workspace(cell, tmp_path):
    box = (0.3, -0.2, -0.02, 0.6, 0.15, 0.3)
    found = moveit_scene(replace(cell, config=cell.config.overridden({"workspace": box})), tmp_path)
    for name in ("obstacles", "support"):
        low, high = found[name][1].bounds
        assert (low > np.subtract(box[:3], 0.012)).all() and (high < np.add(box[3:], 0.012)).all()
    assert gaps(found, (0.55, 0, 0.1))[0] < 0.012


@pytest.fixture(scope="module")
def heap(run):
    """As a map of clutter can be: the bowl 5 mm into the mug, the fruit 6 mm over the bowl's rim, a mug in the air."""
    mug, bowl, fruit = (of(run, name) for name in ("mug", "bowl", "other"))

    def moved(item, shift):
        return replace(item, T_world_object=rigid(None, shift) @ item.T_world_object, support=None)

    def slid(item, onto, way, gap):
        while onto.distance(item.world_mesh.vertices[::10]).min() > gap:
            item = moved(item, way * MM)
        return item

    middle, start = mug.T_world_object[:3, 3], bowl.T_world_object[:3, 3]
    bowl = slid(bowl, mug, (middle - start) / np.linalg.norm(middle - start), 0)
    bowl = moved(bowl, 5 * MM * (middle - start) / np.linalg.norm(middle - start))
    fruit = moved(fruit, bowl.T_world_object[:3, 3] + [0.01, 0, 0.2] - fruit.box.mean(axis=0))
    objects = mug, bowl, slid(fruit, bowl, -np.eye(3)[2], 6 * MM), replace(moved(mug, (0, 0, 0.35)), id=99)
    return replace(run, map=replace(run.map, objects=objects))


def test_a_heap_stands_still_on_its_own_contacts_and_falls_without_them(heap, tmp_path):
    scene = str(export_map(heap, "mujoco", tmp_path))
    assert drifts(mujoco.MjModel.from_xml_path(scene)).max() < 2 * MM
    spec = mujoco.MjSpec.from_file(scene)
    spec.delete(spec.bodies[2])
    mug, fruit, propped = drifts(spec.compile())
    assert fruit > 8 * MM and max(mug, propped) < 2 * MM


def test_a_heap_stands_still_in_pybullet(heap, tmp_path):
    export_map(heap, "urdf", tmp_path)
    client, entries = pybullet.connect(pybullet.DIRECT), json.loads((tmp_path / "poses.json").read_text())
    try:
        pybullet.setGravity(0, 0, -9.81)
        pybullet.loadURDF(str(tmp_path / "surroundings.urdf"))
        flags = pybullet.URDF_USE_INERTIA_FROM_FILE
        bodies = [pybullet.loadURDF(str(tmp_path / x["urdf"]), x["position"], x["xyzw"], flags=flags) for x in entries]
        before = [pybullet.getBasePositionAndOrientation(body)[0] for body in bodies]
        for _ in range(480):
            pybullet.stepSimulation()
        after = [pybullet.getBasePositionAndOrientation(body)[0] for body in bodies]
        assert np.linalg.norm(np.subtract(after, before), axis=1).max() < 10 * MM
    finally:
        pybullet.disconnect(client)


def test_convex_pieces_follow_a_ring_and_leave_a_box_whole():
    ring = Mesh((torus := trimesh.creation.torus(0.05, 0.01)).vertices, torus.faces)
    assert len(convex_hulls(block((0.1, 0.1, 0.1), (0, 0, 0)).mesh)) == 1
    ways = np.array([[np.cos(angle), np.sin(angle), 0] for angle in np.linspace(0, 6.28, 200)])
    for start, sign in ((0, 1), (0.1, -1)):
        assert np.abs(cast(start * ways, sign * ways, 1.0, convex_hulls(ring))[0] - 0.04).max() < 3 * MM


def test_crossed_edges_are_parted_by_the_least_cut():
    bar = trimesh.creation.box([0.2, 0.02, 0.02], trimesh.transformations.euler_matrix(np.pi / 4, 0, 0)).vertices
    lower, upper = hull_of(bar), hull_of(bar[:, [1, 0, 2]] + [0, 0, 0.02 * 2**0.5 - 2 * MM])
    plane, depth = overlap(lower, upper, 0)
    assert np.allclose(plane[:3], [0, 0, 1], atol=1e-4) and depth == pytest.approx(2 * MM, rel=0.01)
    assert overlap(lower.cut(plane), upper.cut(-plane), -1e-6) is None
