"""An object that four fingertips turn above a table, before a fixed camera."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import trimesh
from scipy.ndimage import gaussian_filter1d

from objslam.core.contact import DEFAULT_SIGMA, Contact
from objslam.core.frame import Frame
from objslam.core.gel_reading import GelReading
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import about_z, apply, exp, invert, rigid
from objslam.io.sources.poses import PoseLog
from objslam.lab.simulation.scene import FRAME_RATE, SEED_FAMILY, TrueObject
from objslam.lab.simulation.stage import FIXTURE, Stage, around, block

MIDDLE, RANGE, FINGERS = (0.0, 0.0, 0.18), 0.36, 4
STEP, STANCE = 20, 15  # frames of a finger's gait, and those of them in which it touches
SUNK, PAD, DOME = 0.0008, np.array([0.006, 0.008]), 0.03
SAMPLES, FELT = 60_000, 30
FINGERTIP = block((0.02, 0.026, 0.03), (0, 0, -0.034), (70, 65, 60), FIXTURE)
BOARD = block((0.005, 0.16, 0.2), (0.15, 0, 0.15), (120, 160, 120), FIXTURE)


def in_hand_size(item: TrueObject, longest: float = 0.09) -> TrueObject:
    """Scaled, with its middle at the origin."""
    low, high = item.mesh.vertices.min(axis=0), item.mesh.vertices.max(axis=0)
    vertices = (item.mesh.vertices - (low + high) / 2) * longest / (high - low).max()
    return replace(item, mesh=item.mesh._replace(vertices=vertices), parts=())


class InHand:
    """`poses` and `tips` are the truth. `spin` is in radians a frame, and a board hides the frames in `hidden`."""

    def __init__(
        self,
        item: TrueObject,
        frames: int,
        seed: int = 0,
        spin: float = 0.03,
        hidden: range = range(0),
        width: int = 424,
    ) -> None:
        self.item, self.times, self._hidden = item, np.arange(frames) / FRAME_RATE, hidden
        self._stage, self.T_world_camera = Stage(width, seed=seed), around(0, MIDDLE, RANGE, 30)
        rng = np.random.default_rng([SEED_FAMILY, seed, 9])
        solid = trimesh.Trimesh(*item.mesh, process=False)
        points, faces = trimesh.sample.sample_surface(solid, SAMPLES, seed=seed)
        self._points, self._normals = np.array(points), np.array(solid.face_normals[faces])
        sway = gaussian_filter1d(rng.standard_normal((frames + 120, 7)), 10, axis=0)[60:-60] * 6
        turns, tilt = np.cumsum(spin * (1 + sway[:, 6]).clip(0)), exp(np.r_[rng.normal(0, 0.5, 3), 0, 0, 0])
        self.poses = [
            rigid(None, MIDDLE) @ exp(twist * np.repeat([0.1, 0.004], 3)) @ about_z(angle) @ tilt
            for twist, angle in zip(sway[:, :6], turns, strict=True)
        ]
        self.tips = [list(self._gait(finger, rng)) for finger in range(FINGERS)]
        lasting, passing = (rng.normal(0, DEFAULT_SIGMA * x, (FINGERS, n, 3)) for x, n in ((0.6, 1), (0.35, frames)))
        self.reported = [
            PoseLog(f"finger {n}", self.times, [T @ rigid(None, x) for T, x in zip(self.tips[n], errors, strict=True)])
            for n, errors in enumerate(lasting + passing)
        ]

    def _gait(self, finger: int, rng: np.random.Generator) -> Iterator[Array]:
        """It lands on what stands out furthest towards it, rolls there, and lets go."""
        for index, T in enumerate(self.poses):
            if (phase := (index + finger * STEP // FINGERS) % STEP) == 0 or index == 0:
                azimuth = 2 * np.pi * (finger + 0.6) / FINGERS
                outward = unit(np.array([np.cos(azimuth), np.sin(azimuth), rng.uniform(-0.7, 0.3)])) @ T[:3, :3]
                point = self._points[(self._points @ outward).argmax()]
                landed, roll = (
                    frame_on(np.append(-outward, outward @ point), point),
                    np.r_[rng.normal(0, 0.005, 2), 0, 0, 0, 0],
                )
                start = index
            yield T @ landed @ exp(roll * (index - start)) @ rigid(None, (0, 0, SUNK if phase < STANCE else -0.006))

    def frame(self, index: int) -> Frame:
        """Only the first has a mask."""
        fingers = [FINGERTIP.moved(each[index]) for each in self.tips]
        things = [self.item.moved(self.poses[index]), *fingers, *[BOARD] * (index in self._hidden)]
        frame = self._stage.shoot(things, self.T_world_camera)
        return replace(frame, time=float(self.times[index]), masks=None if index else frame.masks)

    def readings(self, index: int) -> list[GelReading]:
        """With the true shape of each contact, placed by the poses that the hand reports."""
        readings, time = [], float(self.times[index])
        for tips, reported in zip(self.tips, self.reported, strict=True):
            T_gel_object, T_world_gel = invert(tips[index]) @ self.poses[index], reported.poses[index]
            points = apply(T_gel_object, self._points)
            pressing = points[:, 2] < -np.square(points[:, :2]).sum(axis=1) / (2 * DOME)
            felt = np.flatnonzero(pressing & (np.abs(points[:, :2]) < PAD).all(axis=1))[:FELT]
            normals = self._normals[felt] @ T_gel_object[:3, :3].T
            normals *= -np.sign(normals[:, 2:])  # a collection's may point any way
            contact = Contact(time, points[felt], normals).moved(T_world_gel) if len(felt) else None
            readings.append(GelReading(reported.name, time, T_world_gel, contact))
        return readings
