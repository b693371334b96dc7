import json

import numpy as np
import pytest
import trimesh
from evo.core import metrics
from evo.tools.file_interface import read_tum_trajectory_file
from helpers import MM, ROOT, command, mapped, objslam, scored
from PIL import Image

from objslam import InputError
from objslam.core.mesh_files import painted_of
from objslam.geometry.field import nearest
from objslam.geometry.transforms import about_z, apply
from objslam.io.sources.collections import list_collection
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator
from objslam.lab.simulation.things import make_thing
from objslam.lab.training.collection import collection_shapes
from objslam.lab.training.measuring import Measured
from objslam.lab.training.shape_prior import train_shape_prior

LAYOUTS = {
    "v1": ("03797390/a1/model.obj", "02876657/b2/model.obj"),
    "v2": ("03797390/a1/models/model_normalized.obj", "02876657/b2/models/model_normalized.obj"),
    "modelnet": ("cup/train/cup_0001.off", "bottle/test/bottle_0336.off"),
    "plain": ("Mugs/one.ply", "bottle/two.STL"),
}


def shape(kind, seed=0):
    return trimesh.Trimesh(*make_thing(np.random.default_rng(seed), kind, 20_000).mesh, process=False)


def lay_out(root, layout):
    """A red mug and a bottle, with the faults of that collection."""
    for kind, name in zip(("mug", "bottle"), LAYOUTS[layout], strict=True):
        mesh, path = shape(kind), root / name
        path.parent.mkdir(parents=True)
        mesh.faces = np.vstack([mesh.faces[::2], mesh.faces[1::2, ::-1]])
        if layout.startswith("v"):
            mesh.vertices = mesh.vertices[:, [0, 2, 1]] * [1, 1, -1] / mesh.scale
            mesh.visual = trimesh.visual.TextureVisuals(
                mesh.vertices[:, :2] + 0.5, image=Image.new("RGB", (8, 8), "red")
            )
        elif layout == "modelnet":
            mesh.vertices = mesh.vertices * 310 + 40
        mesh.export(path)
        if layout == "modelnet":
            path.write_text(path.read_text().replace("OFF\n", "OFF"))
    (root / ".DS_Store").write_bytes(b"\0")
    return root


@pytest.mark.parametrize("layout", LAYOUTS)
def test_collections_come_upright_and_at_real_size(layout, tmp_path):
    found = list_collection(lay_out(tmp_path, layout))
    assert sorted(found) == ["bottle", "mug"]
    for kind, (entry,) in found.items():
        size, true = np.ptp(painted_of(entry.parts()).mesh.vertices, axis=0), shape(kind).extents
        assert size / size[2] == pytest.approx(true / true[2], rel=0.02)
        assert size[2] == pytest.approx(true[2]) if layout == "plain" else 0.07 < size[2] < 0.28


def test_pyrender_draws_the_textures_where_the_built_in_renderer_does(tmp_path):
    simulator = Simulator(SceneSpec(objects=("mug", "bottle"), meshes=lay_out(tmp_path, "v2"), frames=1))
    plain, objects = simulator.frame(0), simulator.true_labels(0) > 0
    try:
        simulator.use_opengl()
    except InputError as error:
        pytest.skip(str(error))
    drawn = simulator.frame(0)
    assert np.mean(np.abs(drawn.depth - plain.depth) < 0.5 * MM) > 0.97
    for frame in (plain, drawn):
        red, green, _ = np.median(frame.colour[objects], axis=0)
        assert red > 120 and green < 60


def test_replay_simulates_maps_and_scores_like_evo(tmp_path):
    arguments = (
        lay_out(tmp_path / "meshes", "modelnet"),
        "--out",
        tmp_path,
        "--objects",
        2,
        "--frames",
        12,
        "--sweep",
        30,
    )
    done = objslam(*arguments, "--renderer", "builtin", program=[ROOT / "apps/replay.py"])
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout.splitlines()[-1])
    assert (figures["found"], figures["spurious"], figures["whole"]) == (2, 0, 2) and figures["chamfer_mm"] < 2
    truth, path = (read_tum_trajectory_file(tmp_path / name / "trajectory.txt") for name in ("truth", "run"))
    path.align(truth)
    (ape := metrics.APE()).process_data((truth, path))
    alone = json.loads(command("eval", "run", tmp_path / "run", tmp_path / "truth/trajectory.txt"))
    assert alone["ate_mm"] == pytest.approx(1000 * ape.get_statistic(metrics.StatisticsType.rmse), abs=0.002)
    with pytest.raises(InputError, match="exists already"):
        command("simulate", *arguments)
    with pytest.raises(InputError, match="it has bottle, mug"):
        command("simulate", *arguments, "--category", "can")


def test_a_mugs_heading_and_handle_are_found():
    mesh = shape("mug")
    mesh.vertices = apply(about_z(2.0), mesh.vertices)
    measured = Measured(painted_of([mesh]))
    field = measured.shape(solid=False, with_handle=True).field
    assert np.percentile(np.abs(nearest(field, measured.points).distance), 97) < 2 * MM


def test_boxes_become_a_category_that_the_map_uses(tmp_path):
    rng = np.random.default_rng(0)
    for folder, count in (("train", 8), ("test", 2)):
        (tmp_path / folder / "box").mkdir(parents=True)
        for index in range(count):
            box = trimesh.creation.box(rng.uniform([0.07, 0.04, 0.05], [0.14, 0.07, 0.15]), about_z(rng.uniform(0, 6)))
            box.export(tmp_path / folder / f"box/{index}.stl")
    errors = train_shape_prior(tmp_path / "prior", 150, 400, 16, collection_shapes(tmp_path / "train", None, None))
    assert errors["box"] < 2 and errors["mug"] < 2.5
    simulator = Simulator(
        SceneSpec(objects=("box", "box"), meshes=tmp_path / "test", frames=1, pose_noise=0, miss_rate=0)
    )
    result = mapped(simulator, shape_prior=tmp_path / "prior")
    assert [(item.category, item.code is not None) for item in result.map.objects] == [("box", True)] * 2
    assert scored(simulator, result).median("chamfer") < 3 * MM
