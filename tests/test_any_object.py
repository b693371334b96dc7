"""Shapes without a category: boxes, holes, dents, and things without depth."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from helpers import MM, mapped, scored, views
from safetensors.torch import save_file

from objslam import InputError, Masks
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import about_z, apply, exp, invert, rigid
from objslam.lab.evaluation.shapes import distance_to_mesh, is_whole
from objslam.lab.simulation.scene import TrueObject
from objslam.lab.simulation.stage import Stage, around, block, thing
from objslam.lab.training.completion import train_completion
from objslam.lab.training.completion_network import CompletionNetwork
from objslam.shapes.network import Network
from objslam.shapes.volume_layout import CHANNELS, CONDITIONS


def solid(mesh, category="other"):
    vertices = np.array(mesh.vertices) - [0, 0, mesh.bounds[0, 2]]
    return TrueObject(category, Mesh(vertices, np.array(mesh.faces, np.int32)), 0 * vertices + (190, 80, 50), False)


def shots(things, count):
    stage = Stage(width=640)
    return [stage.shoot(things, around(20 + 360 * n / count)) for n in range(count)]


def without_depth(frames):
    return [replace(each, depth=each.depth * (each.masks.labels == 0)) for each in frames]


@pytest.mark.parametrize("tilt", [0, 0.5])
def test_one_view_of_a_box_gives_all_its_corners(tilt):
    box = block((0.12, 0.05, 0.08), (0, 0, 0)).moved(about_z(-0.4) @ exp(np.array([0, tilt, 0, 0, 0, 0.0])))
    box = box.moved(rigid(None, (0, 0, -box.mesh.vertices[:, 2].min())))
    (item,) = mapped(shots([box], 1)).map.objects
    assert item.category == "other" and np.abs(item.distance(box.mesh.vertices)).max() < 5 * MM
    assert np.mean(distance_to_mesh(item.world_mesh.vertices[::10], box.mesh)) < 2 * MM  # the depth's deviation


def test_a_ring_keeps_its_hole_and_is_no_box():
    ring = solid(trimesh.creation.torus(0.045, 0.012))
    (item,) = mapped(shots([ring], 4)).map.objects
    assert is_whole(item.mesh) and item.distance([0, 0, 0.012])[0] > 25 * MM
    assert np.abs(item.distance(ring.mesh.vertices)).mean() < 1.5 * MM


def test_a_closed_tub_that_is_called_a_mug_keeps_its_lid_and_its_name():
    tub = solid(trimesh.creation.cylinder(0.05, 0.06, sections=48).subdivide_to_size(0.01), "mug")
    (item,) = mapped(shots([tub], 2)).map.objects
    assert abs(item.distance([0, 0, 0.06])[0]) < 2 * MM and item.label == "mug"


def test_the_correction_finds_a_dent_that_no_code_has():
    tin = trimesh.creation.cylinder(0.035, 0.11, sections=48).subdivide_to_size(0.005)
    dent = np.exp(-(np.linalg.norm(tin.vertices - [0.035, 0, 0], axis=1) ** 2) / (2 * 0.01**2))
    tin.vertices[:, 0] -= 0.004 * dent
    frames, tin = shots([tin := solid(tin, "can")], 8), tin.mesh.vertices[dent > 0.7]
    coded, corrected = (mapped(frames, code_only=x).map.objects[0].distance(tin) for x in (True, False))
    assert np.abs(corrected).mean() < 0.6 * np.abs(coded).mean()


def test_outlines_alone_give_a_shape():
    simulator, frames = views("fruit", "bottle", count=6)
    score = scored(simulator, mapped(without_depth(frames)))
    assert len(score.shapes) == 2 and max(error.chamfer for error in score.shapes.values()) < 3 * MM


def test_a_known_mesh_is_posed_from_outlines_alone(tmp_path):
    mug, other, T = thing("mug", (0, 0, 0)), thing("mug", (0, 0, 0), seed=3), rigid(None, (0.02, 0, 0)) @ about_z(2)
    for name, each in (("right", mug), ("wrong", other)):
        trimesh.Trimesh(*each.mesh).export(tmp_path / f"{name}.ply")
    frames = [replace(x, masks=Masks(x.masks.labels)) for x in without_depth(shots([mug.moved(T)], 6))]
    (item,) = mapped(frames, models=tmp_path, pose_proposals="grid").map.objects
    shifts = apply(invert(T) @ item.T_world_object, mug.mesh.vertices) - mug.mesh.vertices
    assert item.model == "right" and np.linalg.norm(shifts, axis=1).mean() < 3 * MM


def test_the_network_runs_alike_with_and_without_torch(tmp_path):
    torch.manual_seed(0)
    network, cells, conditions = CompletionNetwork(), torch.rand(1, 16, 24, 8, CHANNELS), torch.rand(1, CONDITIONS)
    save_file(network.state_dict(), tmp_path / "weights")
    distances, errors = Network(tmp_path / "weights")(cells[0].numpy(), conditions[0].numpy())
    wanted, log_errors = (each[0].detach().numpy() for each in network(cells, conditions))
    assert np.allclose(distances, wanted, atol=1e-4) and np.allclose(np.log(errors), log_errors, atol=1e-4)


def test_trained_weights_are_used_and_others_refused(tmp_path):
    train_completion(out := tmp_path / "mine.safetensors", [], 4, 4)
    ring = shots([solid(trimesh.creation.torus(0.045, 0.012))], 1)
    shipped, mine = (mapped(ring, completion_weights=x).map.objects[0] for x in (None, out))
    assert np.abs(shipped.distance(mine.world_mesh.vertices)).mean() > MM
    (out := tmp_path / "text.safetensors").write_text("hello")
    with pytest.raises(InputError, match="not a completion network"):
        mapped(ring, completion_weights=out)
