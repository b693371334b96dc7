"""The part of a frame around a free object, and which of its pixels are the object's."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.depth import NEAREST, cleaned, surfels
from objslam.geometry.transforms import moved
from objslam.tracking.free.volume import Volume, surface_at

CELLS_ACROSS = 72
NOTHING, FAR, BESIDE, EDGE, MAYBE, ON = range(6)  # what a cell's depth is of: EDGE is too near a step to tell
TOLERANCE = 3.0  # deviations
FINGER = np.array([0.014, 0.018, -0.035, -0.0025])  # behind a gel: half the width and length, and the range of z
LEVELS = 12
_LEVEL = (np.sqrt(np.arange(256) / 256) * LEVELS).astype(np.int64)  # shading changes dark colours least
MEMORY, UNSEEN_COLOUR, AGAINST = 0.97, 0.002, -1.0


class Glimpse(NamedTuple):
    """The images of cells have every `step`th pixel of the crop."""

    frame: Frame  # the crop
    step: int
    points: Array  # z is 0 without depth
    steady: Array  # the depth runs smoothly through it
    hues: Array  # each cell's bin in the palette
    sigma: float  # of the depth at the object

    @property
    def cells(self) -> Camera:
        return self.frame.camera.subsampled(self.step)

    def area(self, cells: Array) -> float:
        """In square metres, roughly."""
        return float(np.square(self.points[..., 2][cells]).sum() / (self.cells.fx * self.cells.fy))

    def pixels(self, cells: Array) -> Array:
        """An image of cells at the crop's resolution."""
        back, size = np.eye(2, 3) / self.step, self.frame.camera[4:]
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(cells.view(np.uint8), back, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def surfels(self, own: Array) -> Array:
        """An image of cells, with the point and normal of those that are the object's."""
        v, u = np.nonzero(own & self.steady)
        normals = surfels(self.frame.depth, self.frame.camera, self.step * u, self.step * v).normals
        image = np.zeros((*own.shape, 6), np.float32)
        image[v, u] = np.hstack([self.points[v, u], normals])
        return image

    def clear(self) -> Array:
        """How far each cell's ray is surely empty."""
        return cv2.erode(np.ascontiguousarray(self.points[..., 2], np.float32), None)


@inner_kernel
def hue_of(colour: Array, v: int, u: int) -> int:
    return (_LEVEL[colour[v, u, 0]] * LEVELS + _LEVEL[colour[v, u, 1]]) * LEVELS + _LEVEL[colour[v, u, 2]]


@kernel
def _cells(colour: Array, depth: Array, camera: Camera, step: int, sigma: float) -> tuple[Array, Array, Array]:
    size = -(-camera.height // step), -(-camera.width // step)
    points, steady, hues = np.zeros((*size, 3)), np.zeros(size, np.bool_), np.empty(size, np.int64)
    reach = max(1, round(camera.fx / 250))
    for row in range(size[0]):
        for column in range(size[1]):
            u, v = step * column, step * row
            z, hues[row, column] = np.float64(depth[v, u]), hue_of(colour, v, u)
            if z < NEAREST:
                continue
            point = points[row, column]  # assigning a whole row would take numba seconds to compile
            point[0], point[1], point[2] = (u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z, z
            if reach <= u < camera.width - reach and reach <= v < camera.height - reach:
                left, right, up, down = (
                    depth[v, u - reach],
                    depth[v, u + reach],
                    depth[v - reach, u],
                    depth[v + reach, u],
                )
                bend, slope = max(abs(left + right - 2 * z), abs(up + down - 2 * z)), np.hypot(right - left, down - up)
                steady[row, column] = bend < 2.5 * sigma and slope < 2 * sigma + 5 * reach * z / camera.fx
    return points, steady, hues


def glimpse(frame: Frame, centre: Array, radius: float, max_depth: float) -> Glimpse | None:
    """Around a ball in the camera's frame; None if that is out of view."""
    camera = frame.camera
    if centre[2] < NEAREST:
        return None
    focal = np.array([camera.fx, camera.fy])
    middle, half = (
        centre[:2] / centre[2] * focal + camera[2:4],
        radius * focal * np.linalg.norm(centre) / centre[2] ** 2,
    )
    (left, top), (right, bottom) = np.clip([middle - half, middle + half], 0, camera[4:]).astype(int).tolist()
    if min(right - left, bottom - top) < 8:
        return None
    return cropped(frame, (left, top, right, bottom), frame.sensor.sigma(float(centre[2])), max_depth)


def around_mask(frame: Frame, mask: Array, max_depth: float) -> tuple[Glimpse, Array]:
    """And the mask's cells."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    room, depths = max(width, height) // 3 + 8, frame.depth[mask]
    box = np.clip([[left - room, top - room], [left + width + room, top + height + room]], 0, frame.camera[4:])
    sigma = frame.sensor.sigma(float(np.median(depths[depths > NEAREST])))
    seen, ((left, top), (right, bottom)) = cropped(frame, tuple(box.ravel().tolist()), sigma, max_depth), box
    return seen, mask[top : bottom : seen.step, left : right : seen.step].copy()


def cropped(
    frame: Frame, box: tuple[int, int, int, int], sigma: float, max_depth: float, across: int = CELLS_ACROSS
) -> Glimpse:
    left, top, right, bottom = box
    colour = frame.colour[top:bottom, left:right].copy()
    depth = cleaned(np.ascontiguousarray(frame.depth[top:bottom, left:right], np.float32), max_depth)
    camera = frame.camera.cropped(left, top, right - left, bottom - top)
    step = max(1, round(np.sqrt(depth.size) / across))
    crop = replace(frame, colour=colour, depth=depth, camera=camera, masks=None, T_world_camera=None)
    return Glimpse(crop, step, *_cells(colour, depth, camera, step, sigma), sigma)


class Palette:
    """How often each colour was the object's, that of something beside it, or that of anything else."""

    def __init__(self) -> None:
        self._counts = np.zeros((3, LEVELS**3))
        self.against_beside = self.against_all = np.zeros(LEVELS**3)  # log odds that a colour is the object's

    def learn(self, hues: Array, own: Array, beside: Array, other: Array) -> None:
        for counts, cells in zip(self._counts, (own, beside, other), strict=True):
            counts *= 1 - (1 - MEMORY) * min(np.count_nonzero(cells) / 200, 1)
            counts += np.bincount(hues[cells], minlength=LEVELS**3)
        logs = np.log(self._counts / (self._counts.sum(axis=1, keepdims=True) + 50) + UNSEEN_COLOUR)
        self.against_beside, self.against_all = logs[0] - logs[1], logs[0] - logs[2]


@kernel
def classify(volume: Volume, T: Array, points: Array, steady: Array, sigma: float, gels: Array, sure: float) -> Array:
    """What each cell's depth is of. `T` takes the points to the volume, and `gels` to each gel's frame.

    A surface whose doubt is under `sure` was measured.
    """
    kinds, diameter = np.zeros(steady.shape, np.uint8), volume.voxel * max(volume.nodes.shape[:3])
    middle = volume.origin + volume.voxel * np.array(volume.nodes.shape[:3]) / 2
    for v in range(steady.shape[0]):
        for u in range(steady.shape[1]):
            if points[v, u, 2] == 0:
                continue
            x, y, z = moved(T, points[v, u, 0], points[v, u, 1], points[v, u, 2])
            if (x - middle[0]) ** 2 + (y - middle[1]) ** 2 + (z - middle[2]) ** 2 > diameter**2:
                kinds[v, u] = FAR
                continue
            tx, ty, tz = T[0, 3] - x, T[1, 3] - y, T[2, 3] - z
            scale = 1 / np.sqrt(tx * tx + ty * ty + tz * tz)
            distance, _, _, _, doubt, empty = surface_at(volume, x, y, z, tx * scale, ty * scale, tz * scale)
            off = abs(distance) > TOLERANCE * np.hypot(sigma, doubt)
            kinds[v, u] = BESIDE if empty or (off and distance > 0) else MAYBE if off or doubt > sure else ON
            for gel in gels:
                a, b, c = moved(gel, points[v, u, 0], points[v, u, 1], points[v, u, 2])
                if abs(a) < FINGER[0] and abs(b) < FINGER[1] and FINGER[2] < c < FINGER[3]:
                    kinds[v, u] = BESIDE
            if not steady[v, u]:
                kinds[v, u] = EDGE
    return kinds


@kernel
def grown(seeds: Array, open_cells: Array, depth: Array, jump: float) -> Array:
    """The seeds, and the open cells that join them without a jump in depth. Cells without depth pass nothing on."""
    own, waiting, count = seeds.copy(), np.empty((seeds.size, 2), np.int64), 0
    for v, u in zip(*np.nonzero(seeds)):  # noqa: B905
        waiting[count, 0], waiting[count, 1], count = v, u, count + 1
    while count:
        count -= 1
        v, u = waiting[count, 0], waiting[count, 1]
        for row, column in ((v - 1, u), (v + 1, u), (v, u - 1), (v, u + 1)):
            if not (0 <= row < own.shape[0] and 0 <= column < own.shape[1]):
                continue
            joined = depth[row, column] == 0 or (depth[v, u] > 0 and abs(depth[row, column] - depth[v, u]) < jump)
            if joined and open_cells[row, column] and not own[row, column]:
                own[row, column], waiting[count, 0], waiting[count, 1], count = True, row, column, count + 1
    return own


def own_cells(seen: Glimpse, kinds: Array, palette: Palette, jump: float) -> Array:
    """Known surface, and what joins it in space that was never seen empty, unless it is coloured like what is near."""
    beside, anything = palette.against_beside[seen.hues], palette.against_all[seen.hues]
    unsure = (kinds == EDGE) | (kinds == NOTHING)
    open_cells = ((kinds == MAYBE) & (beside > AGAINST)) | (unsure & (np.minimum(anything, beside) > 0))
    return grown((kinds == ON) & (beside > 2 * AGAINST), open_cells, np.ascontiguousarray(seen.points[..., 2]), jump)
