import gtsam
import numpy as np
import pytest
import trimesh
from helpers import MM

from objslam.geometry.camera import Camera
from objslam.geometry.depth import cleaned
from objslam.geometry.field import grid_field, nearest
from objslam.geometry.meshing import Mesh, mesh_field
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import adjoint, exp, invert, log, rigid
from objslam.lab.evaluation.shapes import distance_to_mesh, is_whole
from objslam.lab.simulation.crockery import GENERATORS
from objslam.shapes.prior import load_prior


@pytest.mark.parametrize("size", [1e-6, 1e-3, 0.8])
def test_twists_agree_with_gtsam(size):
    for twist in np.random.default_rng(0).uniform(-size, size, (20, 6)):
        T, pose = exp(twist), gtsam.Pose3.Expmap(twist)
        assert np.allclose(T, pose.matrix(), atol=1e-10)
        assert np.allclose(log(T), twist, atol=1e-9)
        assert np.allclose(adjoint(T), pose.AdjointMap(), atol=1e-10)
        assert np.allclose(invert(T) @ T, np.eye(4))


def test_the_rasteriser_draws_a_sphere_at_its_true_depth():
    ball, camera = trimesh.creation.icosphere(5, 0.1), Camera(200.0, 200.0, 63.5, 47.5, 128, 96)
    raster = rasterise(Mesh(np.array(ball.vertices), np.array(ball.faces)), rigid(None, (0, 0, 0.6)), camera)
    radii = np.linalg.norm(camera.points(raster.depth)[raster.face >= 0] - [0, 0, 0.6], axis=1)
    assert np.abs(radii - 0.1).max() < 0.1 * MM
    assert len(radii) == pytest.approx(np.pi * (200 * np.tan(np.arcsin(1 / 6))) ** 2, rel=0.01)


@pytest.mark.parametrize("category", GENERATORS)
def test_a_field_gives_the_distance_to_its_mesh(category):
    rng = np.random.default_rng(4)
    field = GENERATORS[category](rng, 1).field
    mesh = mesh_field(field)
    points = mesh.vertices[rng.integers(len(mesh.vertices), size=400)] + rng.normal(0, 2 * MM, (400, 3))
    assert (
        np.percentile(np.abs(np.abs(nearest(field, points).distance) - distance_to_mesh(points, mesh)), 95) < 0.4 * MM
    )


@pytest.mark.parametrize("category", GENERATORS)
def test_shapes_drawn_from_the_prior_are_whole(category):
    prior, rng = load_prior(), np.random.default_rng(0)
    mean, whitener = prior.gaussian(category)
    for _ in range(4):
        shape = mean + np.linalg.solve(whitener, rng.normal(size=len(mean)))
        assert is_whole(mesh_field(prior.field(category, shape, prior.can_have_handle(category))))


def test_a_grid_field_is_a_distance_inside_and_beyond_its_grid():
    axis = np.linspace(-0.06, 0.06, 61)
    grid = np.linalg.norm(np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1), axis=-1) - 0.05
    points = np.array([[0.045, 0.003, 0], [0, 0.055, 0.001], [0.001, 0.001, 0.2]])
    found = nearest(grid_field(grid, np.array([[-0.06] * 3, [0.06] * 3])), points).distance
    assert found == pytest.approx(np.linalg.norm(points, axis=1) - 0.05, abs=0.2 * MM)


def test_a_noise_floor_is_a_shared_shift_marginalised():
    rows = np.random.default_rng(0).normal(size=(200, 10))
    J, residual = rows[:, :-1], rows[:, -1]
    weight = np.linalg.inv(np.eye(200) + 0.3**2 * J[:, 3:6] @ J[:, 3:6].T)
    H, g = Quadratic.of_rows(rows).with_noise_floor(0.3)
    assert np.allclose(H, J.T @ weight @ J) and np.allclose(g, J.T @ weight @ residual)


def test_a_square_root_survives_a_direction_that_nothing_constrains():
    rows = np.random.default_rng(0).normal(size=(50, 8))
    rows[:, 2] = 0
    quadratic = Quadratic.of_rows(rows)
    A, b = quadratic.square_root()
    assert np.allclose(A.T @ A, quadratic.H) and np.allclose(A.T @ b, quadratic.g)


def test_cleaning_depth_removes_all_that_is_not_a_range():
    depth = np.array([[np.nan, np.inf, -1, 0, 0.5, 9]], np.float32)
    assert cleaned(depth, 4.0).tolist() == [[0, 0, 0, 0, 0.5, 0]]
