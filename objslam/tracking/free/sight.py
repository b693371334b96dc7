"""What a camera says about a free object: depth, outline and colour."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import apply, invert, rigid, turn
from objslam.perception.pose.model import Model
from objslam.perception.pose.verification import colour_pull
from objslam.shapes.observation import View
from objslam.tracking.free import texture
from objslam.tracking.free.body import Body, observed
from objslam.tracking.free.glimpse import AGAINST, BESIDE, ON, Glimpse, classify, own_cells
from objslam.tracking.free.outline import outline
from objslam.tracking.free.texture import Texture
from objslam.tracking.free.volume import misfit
from objslam.tracking.free.window import Chain, Factor, Window, deviations

MOST_POINTS, CHECKED_POINTS, STUDY_EVERY = 500, 500, 3
NOISE_PATCH = 120 / 600**2  # the solid angle over which errors of depth are shared, with those of the field
OFFSET, JITTER = 0.8, 0.1  # of a camera's depth as a whole, in its deviations: lasting, and from frame to frame
EDGE_SIGMA, EDGE_SHARE, PIXEL_JITTER = 0.7, 0.25, 0.15  # pixels; of one independent edge; pixels
RENEWAL, GOOD_LIKENESS = 0.18, 0.8  # the turn, in radians, and the likeness at which a texture is taken again
BUMPS = 0.015  # the variance of the normals of a measured surface
LEAST_POINTS, MOST_DOUBT = 15, 0.25


class Reference(NamedTuple):
    texture: Texture
    pose: int  # the object's key then
    T_world_camera: Array
    offset: Array  # of the camera's depth, as it was estimated then


@dataclass(eq=False)
class Eye:
    """What is kept for each camera."""

    offset: int  # the key of T_camera_depth: depth is never quite where colour is
    reference: Reference | None = None
    frames: int = STUDY_EVERY  # since one was studied
    T_studied: Array = field(default_factory=lambda: np.eye(4))  # T_object_camera of that one

    @classmethod
    def opened(cls, window: Window, sigma: float) -> "Eye":
        return cls(window.variable(np.eye(4), deviations(1e-4, OFFSET * sigma)))


class Check(NamedTuple):
    """Counts of the points of the measured surface that face a camera."""

    on: int  # it sees them, in the object's colours
    through: int
    facing: int

    @property
    def doubt(self) -> float:
        return self.through / max(self.through + self.on, LEAST_POINTS / MOST_DOUBT)

    @property
    def confirms(self) -> bool:
        return self.on >= LEAST_POINTS and self.doubt < MOST_DOUBT


def check(body: Body, seen: Glimpse, T_volume_depth: Array) -> Check:
    points, normals = body.skin[:CHECKED_POINTS, :3], body.skin[:CHECKED_POINTS, 3:]
    facing = np.einsum("ij,ij->i", unit(T_volume_depth[:3, 3] - points), normals) > 0.3
    found = seen.frame.sight(points[facing], T_volume_depth, seen.sigma + body.volume.voxel / 2)
    hues = seen.hues[found.v[found.on] // seen.step, found.u[found.on] // seen.step]
    return Check(int((body.palette.against_all[hues] > AGAINST).sum()), int(found.through.sum()), int(facing.sum()))


def _without_bumps(cost: Quadratic, body: Body) -> Quadratic:
    """The noise of a measured surface seems to hold it in the directions in which the true one slides in itself."""
    if not body.learns:
        return cost
    scale = deviations(body.radius, 1.0) * np.sqrt(np.trace(cost.H[3:, 3:]) + 1e-9)
    strengths, axes = np.linalg.eigh(cost.H / np.outer(scale, scale))
    kept = scale[:, None] * (axes * strengths**2 / (strengths**2 + BUMPS**2)) @ axes.T / scale
    return Quadratic(kept @ cost.H, kept @ cost.g)


def learn_colours(body: Body, seen: Glimpse, own: Array, beside: Array, other: Array) -> None:
    """Cells at the mask's edge have mixed colours."""
    inner, clear = cv2.erode(own.view(np.uint8), None).view(bool), cv2.dilate(own.view(np.uint8), None) == 0
    body.palette.learn(seen.hues, inner if inner.any() else own, beside & clear, other & clear)


class Sighting:
    """One camera's view in one frame. `frame` is the key of T_object_volume, and `pose` that of T_world_object."""

    def __init__(self, eye: Eye, seen: Glimpse, T_world_camera: Array, pose: int, body: Body) -> None:
        self.eye, self.seen, self.T_world_camera, self.pose, self._body = eye, seen, T_world_camera, pose, body
        self.own: Array | None = None  # its cells, if it was studied
        self._edges, self._likeness = list[Array](), 0.0

    def choose(self, centre: Array, reach: float) -> bool:
        """Take the points that could be the object's, within a ball in the camera's frame. Whether there are any."""
        seen = self.seen
        points = seen.points[seen.steady & (self._body.palette.against_beside[seen.hues] > AGAINST)]
        points = points[np.square(points - centre).sum(axis=1) < reach**2]
        every = len(points) // MOST_POINTS + 1
        self._points, self._towards = np.ascontiguousarray(points[::every]), -unit(points[::every])
        self._share = min(every / (seen.cells.fx * seen.cells.fy) / NOISE_PATCH, 1.0)
        self._pixel, self._edges = float(centre[2]) / seen.frame.camera.fx, []
        return len(points) >= LEAST_POINTS

    @cached_property
    def _detail(self) -> Array:
        return texture.bands(self.seen.frame.colour)

    def factors(self, window: Window, frame: int, slack: float) -> Iterator[Factor]:
        """`slack` is how far the object may still be from where the window has it."""
        body, seen, volume, pixel = self._body, self.seen, self._body.volume, self._pixel
        depth = window.chain(~frame, ~self.pose, self.T_world_camera, self.eye.offset)
        cost = misfit(volume, depth.T, self._points, self._towards, seen.sigma, pixel + slack, self._share)
        yield depth.factor(_without_bumps(cost, body).with_noise_floor(JITTER * seen.sigma))
        if reference := self.eye.reference:
            chain = self._since(window, reference)
            gap = 4 * (seen.sigma + slack)
            cost, self._likeness = reference.texture.misfit(seen, self._detail, int(slack > 0), chain.T, gap)
            if self._likeness > texture.LEAST_LIKENESS:
                factor = chain.factor(cost.with_noise_floor(PIXEL_JITTER * pixel))
                yield factor.scaled(pixel / (pixel + slack / 2))
        if not slack:
            chain = window.chain(~frame, ~self.pose, self.T_world_camera)
            self._edges = self._edges or [
                outline(seen, body.palette, volume, body.skin, chain.T, body.radius, body.sure)
            ]
            cost = misfit(volume, chain.T, edges := self._edges[0], 0 * edges, 0.0, EDGE_SIGMA * pixel, EDGE_SHARE)
            # Blur makes any outline a little too wide or too narrow, so it says nothing of the range.
            cost = cost.without(np.append(np.zeros(3), unit(chain.T[:3, 3])))
            yield chain.factor(cost.with_noise_floor(PIXEL_JITTER * pixel))

    def _since(self, window: Window, reference: Reference) -> Chain:
        """From the camera then to now. The texture's points slide along their rays with the depth's offset."""
        along = np.outer(ray := unit(reference.texture.points[0]), ray)
        slid = rigid(None, along @ (window[self.eye.offset][:3, 3] - reference.offset))
        T, jacobians = window.chain(
            invert(self.T_world_camera), self.pose, ~reference.pose, reference.T_world_camera, slid
        )
        jacobians[self.eye.offset] = np.zeros((6, 6))
        jacobians[self.eye.offset][3:, 3:] = -T[:3, :3] @ along
        return Chain(T, jacobians)

    def T_volume_depth(self, window: Window, frame: int) -> Array:
        return window.chain(~frame, ~self.pose, self.T_world_camera, self.eye.offset).T

    def segmented(self, window: Window, frame: int, gels: list[Array]) -> tuple[Array, Array]:
        """The object's cells, and each cell's kind. `gels` has each T_world_sensor."""
        body, seen = self._body, self.seen
        fingers = np.reshape([invert(T) @ self.T_world_camera @ window[self.eye.offset] for T in gels], (-1, 4, 4))
        T = self.T_volume_depth(window, frame)
        kinds = classify(body.volume, T, seen.points, seen.steady, seen.sigma, fingers, body.sure)
        if body.scenery is not None:
            body.scenery.mark(kinds, seen, self.T_world_camera)
        return own_cells(seen, kinds, body.palette, 2 * seen.sigma + 3 * seen.step * self._pixel), kinds

    def study(self, window: Window, frame: int, gels: list[Array]) -> None:
        """Every few frames, or sooner if it turns fast, find the object's cells and learn its colours and texture."""
        eye, T_object_camera = self.eye, invert(window[self.pose]) @ self.T_world_camera
        eye.frames, outworn = eye.frames + 1, self._is_outworn(window)
        if eye.frames < STUDY_EVERY and not outworn and turn(invert(eye.T_studied) @ T_object_camera) < RENEWAL / 2:
            return
        eye.frames, eye.T_studied = 0, T_object_camera
        self.own, kinds = own, _ = self.segmented(window, frame, gels)
        learn_colours(self._body, self.seen, own & (kinds == ON), (kinds == BESIDE) > own, (kinds <= BESIDE) > own)
        if outworn or eye.reference is None:
            self._renew(window, frame, own)

    def _is_outworn(self, window: Window) -> bool:
        """Whether the object has turned away from its texture."""
        if (reference := self.eye.reference) is None:
            return False
        T = self._since(window, reference).T
        then = apply(invert(reference.T_world_camera), window[reference.pose][:3, 3])
        return turn(T) + np.linalg.norm(apply(T, then) - then) / then[2] > RENEWAL or self._likeness < GOOD_LIKENESS

    def _renew(self, window: Window, frame: int, own: Array) -> None:
        body, chain = self._body, window.chain(~frame, ~self.pose, self.T_world_camera)
        # Textures hand the spin on from one to the next, and it drifts. A mesh's own colours do not.
        is_painted = isinstance(model := body.known, Model) and model.colour_grid.size and self.eye.reference
        if is_painted and (observation := observed(0, self.seen, own)):
            assert isinstance(model, Model)
            window.add(chain.factor(colour_pull(model, np.eye(4), [View(observation, chain.T)])))
        found, self.eye.reference = Texture.of(self.seen, self._detail, own, body.volume, chain.T, body.sure), None
        if len(found.points) >= 2 * texture.LEAST_POINTS:
            self.eye.reference = Reference(found, self.pose, self.T_world_camera, window[self.eye.offset][:3, 3])
