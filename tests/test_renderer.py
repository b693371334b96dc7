import numpy as np
import pytest
from helpers import MM

from objslam.geometry.camera import Camera
from objslam.geometry.meshing import mesh_field
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import adjoint, exp, invert, look_at, rigid
from objslam.mapping import factors
from objslam.mapping.landmark import Linearisation
from objslam.mapping.planes import Patch
from objslam.shapes.estimate import Estimate
from objslam.shapes.prior import load_prior
from objslam.shapes.renderer import FAR, render, render_scene
from objslam.shapes.shape import CodedShape

CAMERA = Camera(130.0, 130.0, 39.5, 39.5, 80, 80)
RAYS = CAMERA.points(np.ones((80, 80)))[..., :2].reshape(-1, 2).copy()
T_OBJECT_CAMERA = look_at(np.array([0.1, 0.3, 0.3]), np.array([0.0, 0.0, 0.05]))
VARIABLES = {"camera": range(6), "pose": range(6), "scale": range(6, 9), "code": range(9, 25)}


def a_shape(category):
    mean, whitener = load_prior().gaussian(category)
    return mean + 0.5 * np.linalg.solve(whitener, np.random.default_rng(1).normal(size=len(mean)))


def rendered(category, shape, T_object_camera):
    field = load_prior().field(category, shape, category == "mug")
    return render(field, T_object_camera, RAYS, np.full(len(RAYS), FAR), 3 * MM)


@pytest.mark.parametrize("variable", VARIABLES)
@pytest.mark.parametrize("category", ["mug", "bowl", "bottle", "can"])
def test_jacobians_match_finite_differences(category, variable):
    shape, rng = a_shape(category), np.random.default_rng(0)
    direction = np.zeros(25)
    direction[VARIABLES[variable]] = rng.normal(size=len(VARIABLES[variable]))
    step = {"camera": 1e-5, "pose": 1e-5, "scale": 2e-4, "code": 1e-3}[variable]

    def at(amount):
        twist = exp(amount * direction[:6])
        T = T_OBJECT_CAMERA @ twist if variable == "camera" else invert(twist) @ T_OBJECT_CAMERA
        return rendered(category, shape + amount * direction[6:], T)

    here, ahead, behind = at(0), at(step), at(-step)
    if variable == "camera":
        direction[:6] = -adjoint(T_OBJECT_CAMERA) @ direction[:6]
    for name, rays in (("depth", here.mask > 0.05), ("mask", (here.mask > 0.02) & (here.mask < 0.98))):
        numeric = (getattr(ahead, name) - getattr(behind, name))[rays] / (2 * step)
        error = np.abs(getattr(here, f"{name}_jacobian")[rays] @ direction - numeric)
        # The rest are rays at a crease, where there is no derivative.
        assert rays.sum() > 50 and np.percentile(error, 85) < 0.05 * np.abs(numeric).mean(), name


def test_depth_agrees_with_the_rasterised_mesh_through_thin_walls():
    shape = a_shape("mug")
    seen = rendered("mug", shape, T_OBJECT_CAMERA)
    mesh = mesh_field(load_prior().field("mug", shape, True))
    truth = rasterise(mesh, invert(T_OBJECT_CAMERA), CAMERA).depth.ravel()
    assert (seen.mask[truth > 0] > 0.99).all()
    assert np.median(np.abs(seen.depth - truth)[truth > 0]) < 0.1 * MM


def test_variance_is_greatest_where_a_ray_brushes_the_rim():
    seen = rendered("mug", a_shape("mug"), T_OBJECT_CAMERA)
    spread = np.sqrt(seen.variance[seen.mask > 0.99])
    assert np.median(spread) < 8 * MM and spread.max() > 25 * MM


def test_a_nearer_object_hides_a_farther_one_in_either_order():
    field = load_prior().field("can", a_shape("can"))
    near, far = (field, T_OBJECT_CAMERA), (field, T_OBJECT_CAMERA @ rigid(None, (-0.03, 0, -0.15)))
    alone = render_scene([near], CAMERA)[2] == 0
    for order, front in (([near, far], 0), ([far, near], 1)):
        index = render_scene(order, CAMERA)[2]
        assert (index[alone] == front).all() and (index == 1 - front).sum() > 20


@pytest.mark.parametrize("kind", ["view", "plane", "link"])
def test_factor_jacobians_match_finite_differences(kind):
    rng, prior = np.random.default_rng(0), load_prior()
    camera, other = (exp(rng.normal(0, 0.5, 6)) for _ in range(2))
    start = Estimate(CodedShape(prior, "mug", prior.gaussian("mug")[0]), other)
    then = Linearisation(
        invert(other) @ camera, start.shape.variables, Quadratic.of_rows(rng.normal(size=(60, 26))), 1, 0
    )
    patch, direction = Patch(exp(rng.normal(0, 0.3, 6)), np.full(3, 10.0), None), rng.normal(size=31)

    def rows(amount):
        T, estimate = camera @ exp(amount * direction[:6]), start.stepped(amount * direction[6:])
        T_other_camera = estimate.T_object_world @ T
        if kind == "view":
            return factors.object_rows([1, 2], factors.around(then, estimate, T), 0, T_other_camera)
        if kind == "plane":
            return factors.plane_rows(1, 0, T_other_camera, patch)
        return factors.link_rows(1, 0, T_other_camera, then.T_object_camera, np.eye(6))

    slope = sum(block @ np.split(direction, [6, 12])[key] for key, block in rows(0.0)[0].items())
    assert np.allclose(slope, (rows(1e-6)[1] - rows(-1e-6)[1]) / 2e-6, atol=1e-4)
