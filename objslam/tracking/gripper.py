"""The pixels that show the robot's own gripper, or what it holds."""

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.core.map_object import MapObject
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import BLOCKED
from objslam.geometry.transforms import invert, log
from objslam.shapes.renderer import render_scene

COLUMNS = 160
MARGIN = 2  # cells
DETACHED, MAX_JOINED, MAX_SHARE = 1.3, 0.1, 0.45  # a ratio of depths; shares of an outline and of the picture
SAME_DEPTH, VOTING_MOTION, VOTES = 0.006, 0.03, 2


def _hanging_in(depth: Array, reach: float) -> Array:
    """Near things that come in over the edge of the picture and touch nothing else in it."""
    near = (depth > 0) & (depth < reach)
    if not near.any():
        return near
    count, pieces = cv2.connectedComponents(near.view(np.uint8))
    nearest_other = cv2.erode(np.where(near | (depth == 0), np.float32(np.inf), depth), None)
    outline = near & (cv2.erode(near.view(np.uint8), None) == 0)
    joined = np.bincount(pieces[outline & (nearest_other < DETACHED * depth)], minlength=count)
    found = joined < MAX_JOINED * np.bincount(pieces[outline], minlength=count)
    rim = np.ones_like(near)
    rim[3:-3, 3 + COLUMNS // 12 : -3] = False  # a stereo camera has no depth in a band on the left
    # Its nearest part may be too near to have depth.
    _, with_holes = cv2.connectedComponents(near | cv2.morphologyEx((depth == 0).view(np.uint8), cv2.MORPH_OPEN, None))
    reaches_in = np.bincount(with_holes[rim], minlength=with_holes.max() + 1)[with_holes] > 0
    found &= np.bincount(pieces[reaches_in & near], minlength=count) > 0
    # With nothing well behind them they are the scene itself.
    return found[pieces] & (near.sum() < MAX_SHARE * np.count_nonzero(depth))


class Gripper:
    """It is remembered where it stayed put while the camera moved, and so is still known when it nears the table."""

    def __init__(self, mask: Array | None, reach: float) -> None:
        self._mask, self._reach = mask, reach
        self._depth = self._votes = np.zeros((1, 1), np.float32)
        self._T_voted = np.eye(4)
        self._held: dict[int, tuple[MapObject, Array]] = {}
        self._held_cells: Array | None = None

    def hold(self, item: MapObject, T_object_camera: Array) -> None:
        self._held[item.id], self._held_cells = (item, T_object_camera), None

    @property
    def holds(self) -> bool:
        return bool(self._held)

    def release(self, number: int) -> None:
        del self._held[number]
        self._held_cells = None

    def block(self, frame: Frame, T_world_camera: Array | None) -> None:
        """Overwrite the frame's depth with BLOCKED. The pose is the last one known."""
        step = max(1, frame.camera.width // COLUMNS)
        depth = np.ascontiguousarray(frame.depth[::step, ::step])
        cells = _hanging_in(depth, self._reach)
        if self._depth.shape != depth.shape:  # the first frame, or another mode
            self._depth, self._votes, self._held_cells = 0 * depth, 0 * depth, None
        same = np.abs(depth - self._depth) < SAME_DEPTH
        if T_world_camera is not None and np.abs(log(invert(self._T_voted) @ T_world_camera)).max() > VOTING_MOTION:
            known = (self._votes >= VOTES) & (depth < self._depth + SAME_DEPTH)
            self._votes = np.where(cells, self._votes * same + 1, self._votes * known)
            self._depth, self._T_voted = np.where(cells, depth, self._depth), T_world_camera
        cells |= same & (self._votes >= VOTES)
        if self._held:
            if self._held_cells is None:
                scene = [(item.field, T) for item, T in self._held.values()]
                shown = render_scene(scene, frame.camera.subsampled(step))[2] >= 0
                self._held_cells = cv2.dilate(shown.view(np.uint8), None, iterations=MARGIN).view(bool)
            cells |= self._held_cells
        if cells.any():
            grown = cv2.dilate(cells.view(np.uint8), None, iterations=MARGIN)
            frame.depth[cv2.resize(grown, frame.camera[4:], interpolation=cv2.INTER_NEAREST).view(bool)] = BLOCKED
        if self._mask is not None:
            if self._mask.shape != frame.depth.shape:
                sizes = ("x".join(map(str, each.shape[::-1])) for each in (self._mask, frame.depth))
                raise InputError("the gripper mask is {}, but the frames are {}; draw it on one of them".format(*sizes))
            frame.depth[self._mask] = BLOCKED
