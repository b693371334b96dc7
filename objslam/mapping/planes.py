"""The planes of the background: none or many. Those that face up are the supports."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from objslam.core.frame import Frame
from objslam.core.relations import OVERHANG, support_under
from objslam.core.support import LEVEL, Support
from objslam.geometry.arrays import Array
from objslam.geometry.depth import Surfels
from objslam.geometry.planes import find_planes, frame_on, heights, plane_of, refine_plane
from objslam.geometry.transforms import apply, invert
from objslam.perception.detection.support import merit

SURFELS, MIN_SURFELS = 2500, 25
MIN_AREA, MIN_FILL = 0.006, 0.1  # square metres of a new plane, and the share of its outline that they fill
PATCH_SIGMA, MIN_TILT_SIGMA, FULL_SHARE = 0.35, 0.004, 0.15  # deviations of depth; radians; a share of the picture
SUNK = 0.012  # how far under its support an object's points may lie
UP = np.array([0.0, 0.0, 1.0])


class Patch(NamedTuple):
    """A plane as one keyframe measured it."""

    T_camera_patch: Array
    sigmas: Array  # of two tilts and the height
    points: Array


@dataclass(eq=False)
class Plane:
    T_world_plane: Array
    outline: Array  # in its own frame
    patches: dict[int, Patch] = field(default_factory=dict)  # by keyframe
    merit: float = 0.0  # as the thing that objects stand on
    sightings: int = 0
    saved: bool = False  # it came with a saved map, and stays where it is

    @property
    def plane(self) -> Array:
        return plane_of(self.T_world_plane)

    @property
    def support(self) -> Support:
        return Support(self.plane, apply(self.T_world_plane, self.outline))

    def widen(self, points_world: Array) -> None:
        points = np.vstack([self.outline, apply(invert(self.T_world_plane), points_world)])
        self.outline = Support.around(np.append(UP, 0), points).outline


def plane_in(plane: Plane | None, T_world_frame: Array) -> Array | None:
    return None if plane is None else plane_of(invert(T_world_frame) @ plane.T_world_plane)


def _patch(plane: Array, points: Array, frame: Frame, share: float) -> Patch:
    middle = np.median(points, axis=0)
    height = PATCH_SIGMA * frame.sensor.sigma(middle[2]) * max(FULL_SHARE / share, 1) ** 0.5
    narrowest = np.sqrt(max(np.linalg.eigvalsh(np.cov(points.T))[1], 1e-8))
    return Patch(
        frame_on(plane, middle), np.r_[np.full(2, max(height / narrowest / 3, MIN_TILT_SIGMA)), height], points
    )


def find_patches(
    planes: list[Plane], seen: Surfels, share: float, frame: Frame, T_world_camera: Array, slack: float
) -> list[tuple[Plane | None, Patch]]:
    """The known planes among a frame's surfels, then new ones. Each surfel stands for that share of the picture."""
    step = len(seen.points) // SURFELS + 1
    seen, share, found = Surfels(*(column[::step] for column in seen)), share * step, list[tuple[Plane | None, Patch]]()
    expected = np.array([plane_in(each, T_world_camera) for each in planes]).reshape(-1, 4)
    gaps = np.where(seen.normals @ expected[:, :3].T > 0.9, np.abs(seen.points @ expected[:, :3].T + expected[:, 3]), 1)
    gaps[gaps > 2 * slack + 2 * frame.sensor.sigma(seen.points[:, 2:])] = np.inf
    nearest, free = np.column_stack([gaps, np.full(len(gaps), 0.5)]).argmin(axis=1), np.ones(len(gaps), bool)
    for index in np.flatnonzero(np.bincount(nearest, minlength=len(planes) + 1)[:-1] >= MIN_SURFELS):
        rows = np.flatnonzero(nearest == index)
        plane, on = refine_plane(expected[index], Surfels(*(column[rows] for column in seen)), slack)
        if on.sum() >= MIN_SURFELS and plane[:3] @ expected[index, :3] > 0.995:
            free[rows[on]] = False
            free[rows[gaps[rows, index] < slack + frame.sensor.sigma(seen.points[rows, 2])]] = False
            found.append((planes[index], _patch(plane, seen.points[rows[on]], frame, share * on.sum())))
    for plane, points in find_planes(Surfels(*(column[free] for column in seen))):
        picture = frame.camera.width * frame.camera.height / (frame.camera.fx * frame.camera.fy)
        area = share * picture * (points[:, 2] ** 3).sum() / max(plane[3], 0.01)
        corners = Support.around(plane, points).outline
        spanned = np.cross(corners, np.roll(corners, -1, axis=0)).sum(axis=0) @ plane[:3] / 2
        middle = np.median(points, axis=0)
        # A sensor's warp, or a poor pose, must not make a second plane of one.
        again = (expected[:, :3] @ plane[:3] > 0.99) & (
            np.abs(expected @ [*middle, 1]) < 2 * slack + frame.sensor.sigma(middle[2]) / 2
        )
        if not again.any() and area > max(MIN_AREA, MIN_FILL * spanned * (share * len(points) < FULL_SHARE)):
            found.append((None, _patch(plane, points, frame, share * len(points))))
    return found


def merit_of(patch: Patch, objects: list[Array], frame: Frame) -> float:
    up = None if frame.T_world_camera is None else frame.T_world_camera[2, :3]
    return merit(plane_of(patch.T_camera_patch), patch.points, objects, up)


def upward(planes: list[Plane], frame: Frame, T_world_camera: Array) -> Array:
    """The normal of the plane that things most seem to stand on. A robot's z counts if the camera is upright by it."""
    given = frame.T_world_camera
    upright = given is not None and given[2, 2] < 0.3 and given[2, 1] < -0.5 and abs(given[2, 0]) < 0.3
    if planes := [each for each in planes if not upright or each.plane[2] > LEVEL]:
        return max(planes, key=lambda each: each.merit).plane[:3]
    return UP if upright or (given is not None and given[2, 2] < -0.7) else -T_world_camera[:3, 1]


def supports_among(planes: list[Plane], up: Array) -> list[Plane]:
    """The one that most things stand on first, and the rest as they were found."""
    level = [each for each in planes if each.plane[:3] @ up > LEVEL]
    best = max(level, key=lambda each: each.merit, default=None)
    return sorted(level, key=lambda each: each is not best)


def ground_under(points: Array, supports: list[Plane]) -> Plane | None:
    index = support_under(points, [each.support for each in supports], SUNK) if len(points) else None
    return None if index is None else supports[index]


def walls_around(points: Array, planes: list[Plane]) -> list[Array]:
    """The planes that an object with these measured points is in front of, and that reach it."""
    middle = points.mean(axis=0)
    near = [each.plane for each in planes if each.support.outside(middle) < OVERHANG / 2]
    return [plane for plane in near if np.percentile(heights(plane, points), 1) > -SUNK / 2]
