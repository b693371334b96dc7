"""A cell to try a picking loop in: a bin of things, a tray, and a floating wrist with a camera and tools."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.core.frame import Frame
from objslam.core.mesh_files import read_mesh
from objslam.core.tools import Gripper, Suction, Tool
from objslam.errors import InputError, missing_extra
from objslam.geometry.arrays import Array
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import exp, invert, look_at, rigid
from objslam.lab.simulation.scene import TrueObject
from objslam.lab.simulation.stage import FIXTURE, Stage, block, thing

BIN = np.array([[-0.2, -0.15, 0.0], [0.2, 0.15, 0.12]])
TRAY = np.array([[-0.28, 0.24, 0.0], [0.28, 0.66, 0.04]])
WALL, FLOOR, POSE_NOISE = 0.006, 0.01, 0.0003
KINDS = ("box", "can", "fruit", "tool", "toy")
T_TOOL_CAMERA = rigid(None, (0, -0.11, -0.17)) @ exp(np.array([-0.2, 0, 0, 0, 0, 0]))


def _container(inside: Array) -> list[Array]:
    (x0, y0, _), (x1, y1, top) = inside + np.array([[-WALL], [WALL]]) * (1, 1, 0)
    sides = [(x0, y0, x0 + WALL, y1), (x1 - WALL, y0, x1, y1), (x0, y0, x1, y0 + WALL), (x0, y1 - WALL, x1, y1)]
    return [np.array([[a, b, 0], [c, d, top]]) for a, b, c, d in sides] + [np.array([[x0, y0, 0], [x1, y1, FLOOR]])]


def _drawn(box: Array, colour: tuple[float, float, float]) -> TrueObject:
    return block(tuple(np.ptp(box, axis=0)), (*box.mean(axis=0)[:2], box[0, 2]), colour, FIXTURE)


class Cell:
    """`bin` and `tray` are the least and greatest corners of their insides. It needs MuJoCo."""

    def __init__(
        self,
        meshes: Sequence[Path | str] | int = 5,
        seed: int = 0,
        tools: Sequence[Tool] = (Gripper(), Suction()),
        width: int = 640,
    ) -> None:
        """`meshes` are files in metres, or a number of things to make up. They are dropped into the bin."""
        with missing_extra("physics", "the simulated cell"):
            from objslam.lab.simulation.physics import Physics, Solid
        if isinstance(meshes, int):
            made = [thing(KINDS[n % len(KINDS)], (0, 0, 0), 100 * seed + n) for n in range(meshes)]
            painted = [Painted(each.mesh, each.colours) for each in made]
        else:
            painted = [read_mesh(Path(path)) for path in meshes]
        if not painted or max(np.ptp(each.mesh.vertices, axis=0).max() for each in painted) > 0.3:
            raise InputError("the bin needs one or more things of up to 0.3 m; give meshes in metres")
        self._rng, solids, poses, height = np.random.default_rng(seed), [Solid.of(x) for x in painted], [], FLOOR
        for n, solid in enumerate(solids):  # two at a time, side by side
            R = Rotation.random(rng=self._rng).as_matrix()
            low, high = (f((solid.painted.mesh.vertices @ R.T), axis=0) for f in (np.min, np.max))
            at = self._rng.uniform(-0.02, 0.02, 2) + np.array([0.2 * (n % 2) - 0.1, 0.1 * (n // 2 % 2) - 0.05])
            at = at.clip(BIN[0, :2] + (high - low)[:2] / 2, BIN[1, :2] - (high - low)[:2] / 2)
            poses.append(rigid(R, np.append(at - (low + high)[:2] / 2, height - low[2])))
            height += high[2] - low[2] if n % 2 == 0 else 0.6 * (high[2] - low[2])
        fixtures, self.bin, self.tray = _container(BIN) + _container(TRAY), BIN.copy(), TRAY.copy()
        # Things fall down a shaft, which is then taken away.
        falling = Physics(solids, np.array(poses), _container(BIN * (1, 1, 20)), tools)
        falling.wait(1.5)
        self._physics = Physics(solids, np.array([falling.pose(n) for n in range(len(solids))]), fixtures, tools)
        self._physics.wait(0.5)
        self._things = [TrueObject("other", *each, False) for each in painted]
        colours = self._rng.uniform(50, 210, (2, 3)).repeat(len(fixtures) // 2, axis=0)
        self._fixtures, self._stage = [_drawn(*x) for x in zip(fixtures, colours, strict=True)], Stage(width, seed=seed)
        self.collisions = 0  # moves in which the tool met the bin, the tray or the table

    @property
    def truth(self) -> list[TrueObject]:
        """The things where they are now, then the boards of the bin and the tray."""
        return [each.moved(self._physics.pose(n)) for n, each in enumerate(self._things)] + self._fixtures

    def count_in(self, box: Array) -> int:
        """How many things truly are over that box."""
        centres = np.array([self._physics.centre(n) for n in range(len(self._things))])
        return int(((centres > box[0]) & (centres < box[1]))[:, :2].all(axis=1).sum())

    def frame(self, masks: bool = False) -> Frame:
        """What the wrist's camera sees now, with the robot's pose, and with true masks if they are wanted."""
        physics, T = self._physics, self._physics.T_world_tool
        hand = [
            _drawn(box, (225, 225, 225)).moved(T) for box in physics.tool.boxes(physics.gap) if np.ptp(box, 0).all()
        ]
        shot = self._stage.shoot(self.truth + hand, T @ T_TOOL_CAMERA, rate=1)
        T = T @ T_TOOL_CAMERA @ exp(self._rng.normal(0, POSE_NOISE, 6))
        return Frame(shot.time, shot.colour, shot.depth, shot.camera, shot.masks if masks else None, T)

    def look(self, eye: Sequence[float] | Array, target: Sequence[float] | Array, masks: bool = False) -> Frame:
        """Put the empty wrist where its camera sees the target from the eye, and take a frame."""
        self._physics.put(look_at(np.array(eye, float), np.array(target, float)) @ invert(T_TOOL_CAMERA))
        return self.frame(masks)

    def mount(self, tool: Tool, T_world_gripper: Array) -> None:
        """Have that one of its tools, empty, at a pose."""
        self._physics.choose(tool)
        self._physics.put(T_world_gripper)

    def move(self, *poses: Array) -> None:
        """Take the tool through those poses, along straight lines."""
        for T in poses:
            self._physics.touched.clear()
            self._physics.move(T)
            self.collisions += -1 in self._physics.touched

    def open(self, gap: float) -> None:
        """Open the jaws, or let go of the vacuum."""
        self._physics.open(gap)

    def close(self) -> None:
        self._physics.close()
