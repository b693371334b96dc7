"""Loose objects, fixed boxes and floating tools in MuJoCo."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from objslam.core.tools import Gripper, Suction, Tool
from objslam.geometry.arrays import Array
from objslam.geometry.cache import cached
from objslam.geometry.exterior import distance_field, exterior, voxel_size
from objslam.geometry.meshing import Mesh, mesh_field
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import apply, interpolate, invert, rigid, turn
from objslam.io.export.pieces import convex_pieces

FORCE, FRICTION, HEAVIEST = 40.0, 0.8, 0.6  # newtons of the jaws; kilograms
VACUUM, STROKE = 60_000.0, 0.008  # pascals; how far a cup's bellows reach
SPEED, TURNING, STEP = 0.45, 2.5, 0.002  # metres and radians a second; seconds
PARKED = 3.0  # the height at which tools wait


class Solid(NamedTuple):
    painted: Painted
    pieces: list[Array]  # the corners of convex ones
    mass: float
    centre: Array
    inertia: Array

    @classmethod
    def of(cls, painted: Painted) -> "Solid":
        """A scan need not be closed."""

        def measure() -> dict[str, Array]:
            closed = mesh_field(distance_field(exterior(painted)[0], voxel_size(painted.mesh.vertices))[0])
            solid = trimesh.Trimesh(*closed, process=False)
            solid.density = min(1800 if 2 * solid.volume / solid.area < 0.008 else 600, HEAVIEST / solid.volume)
            pieces = {f"piece {n}": piece.vertices for n, piece in enumerate(convex_pieces(closed))}
            return pieces | {"weight": np.r_[solid.mass, solid.center_mass], "inertia": solid.moment_inertia}

        found = cached("solids", hashlib.sha256(painted.mesh.vertices.tobytes()).hexdigest(), measure)
        pieces = [found[name] for name in sorted(found) if name.startswith("piece")]
        return cls(painted, pieces, float(found["weight"][0]), found["weight"][1:], found["inertia"])


def _text(values: object) -> str:
    return " ".join(map(str, np.ravel(np.asarray(values))))


def _boxes(boxes: Sequence[Array] | Array, more: str = "") -> str:
    sized = [(box.mean(axis=0), np.ptp(box, axis=0) / 2) for box in boxes]
    return "".join(f'<geom type="box" pos="{_text(at)}" size="{_text(x)}" {more}/>' for at, x in sized if x.all())


def _tool(n: int, tool: Tool) -> tuple[str, str, str]:
    """Its bodies, equalities and motors. It follows a target, as a stiff arm would."""
    boxes, light, at = tool.boxes(0.0), 'mass="0.05" contype="0"', f'pos="{n} 0 {PARKED}"'
    tied, inner, motors = f'<weld body1="target{n}" body2="tool{n}" solref="0.008 1" torquescale="0.3"/>', "", ""
    if isinstance(tool, Gripper):
        for side, sign in enumerate((-1, 1)):
            inner += f'<body gravcomp="1">{_boxes(boxes[side:-1:2], light)}<joint name="jaw{n}{side}" type="slide"'
            inner += f' axis="{sign} 0 0" range="0 {tool.opening / 2}" damping="300" armature="1"/></body>'
            motors += f'<position name="jaw{n}{side}" joint="jaw{n}{side}" kp="20000" forcerange="-{FORCE} {FORCE}"/>'
        tied += f'<joint joint1="jaw{n}0" joint2="jaw{n}1" solref="0.005 1"/>'
    else:  # the cup itself is soft
        inner = _boxes(boxes[1:-1], light)
    inner += _boxes(boxes[-1:], 'mass="2" contype="0"')
    body = f'<body name="tool{n}" {at} gravcomp="1" sleep="never"><freejoint/>{inner}</body>'
    return f'<body name="target{n}" mocap="true" {at}/>{body}', tied, motors


class Physics:
    """The ground is at z = 0. Only the `tool` that is chosen moves, and the `loose` objects, by default all."""

    def __init__(
        self,
        solids: list[Solid],
        poses: Array,
        fixtures: list[Array],
        tools: Sequence[Tool],
        loose: set[int] | None = None,
    ) -> None:
        assets, bodies, cups = "", "", ""
        for n, (each, T) in enumerate(zip(solids, poses, strict=True)):
            assets += "".join(f'<mesh name="{n}_{i}" vertex="{_text(x)}"/>' for i, x in enumerate(each.pieces))
            inertia, quaternion = each.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]], _quaternion(T)
            bodies += f'<body name="{n}" pos="{_text(T[:3, 3])}" quat="{_text(quaternion)}">'
            bodies += "<freejoint/>" * (loose is None or n in loose)
            bodies += f'<inertial pos="{_text(each.centre)}" mass="{each.mass}" fullinertia="{_text(inertia)}"/>'
            bodies += "".join(f'<geom type="mesh" mesh="{n}_{i}"/>' for i in range(len(each.pieces))) + "</body>"
            cups += f'<weld name="cup{n}" body1="tool0" body2="{n}" active="false" solref="0.01 1"/>'
        hands, tied, motors = map("".join, zip(*(_tool(n, tool) for n, tool in enumerate(tools)), strict=True))
        self._model = mujoco.MjModel.from_xml_string(f"""<mujoco><size memory="200M"/>
<option timestep="{STEP}" cone="elliptic" impratio="10" integrator="implicitfast" noslip_iterations="2"
 sleep_tolerance="0.004"><flag sleep="enable"/></option>
<default><geom condim="4" friction="{FRICTION} 0.004" solref="0.006 1" solimp="0.95 0.99 0.001"/></default>
<asset>{assets}</asset><worldbody><geom type="plane" size="2 2 1"/>{_boxes(fixtures)}{bodies}{hands}</worldbody>
<equality>{tied}{cups}</equality><actuator>{motors}</actuator></mujoco>""")
        self._data, self._solids, self._tools, self._chosen = mujoco.MjData(self._model), solids, list(tools), 0
        self.touched = set[int]()  # by the tool: objects' indices, or -1 for what is fixed
        mujoco.mj_forward(self._model, self._data)

    @property
    def tool(self) -> Tool:
        return self._tools[self._chosen]

    def choose(self, tool: Tool) -> None:
        """It takes the other's place."""
        T = self.T_world_tool
        self.put(rigid(None, (self._chosen, 0, PARKED)))
        self._chosen = self._tools.index(tool)
        self.put(T)

    def _pose(self, name: str) -> Array:
        return rigid(self._data.body(name).xmat.reshape(3, 3), self._data.body(name).xpos)

    @property
    def T_world_tool(self) -> Array:
        return self._pose(f"tool{self._chosen}")

    @property
    def gap(self) -> float:
        if isinstance(self.tool, Suction):
            return 0.0
        return 2 * max(float(self._data.joint(f"jaw{self._chosen}0").qpos[0]), 0.0)

    def pose(self, index: int) -> Array:
        return self._pose(str(index))

    def centre(self, index: int) -> Array:
        return apply(self.pose(index), self._solids[index].centre)

    def _aim(self, T: Array) -> None:
        self._data.mocap_pos[self._chosen], self._data.mocap_quat[self._chosen] = T[:3, 3], _quaternion(T)

    def put(self, T: Array) -> None:
        """Have the tool there at once."""
        start = self._model.jnt_qposadr[self._model.body(f"tool{self._chosen}").jntadr[0]]
        self._aim(T)
        self._data.qpos[start : start + 7] = np.r_[T[:3, 3], _quaternion(T)]
        mujoco.mj_forward(self._model, self._data)

    def wait(self, seconds: float) -> None:
        for _ in range(round(seconds / STEP / 5)):
            mujoco.mj_step(self._model, self._data, 5)
            bodies = np.sort(self._model.geom_bodyid[self._data.contact.geom], axis=1)
            self.touched.update((bodies[bodies[:, 1] > len(self._solids), 0] - 1).tolist())

    def move(self, T: Array) -> None:
        """Along a straight line."""
        start = self.T_world_tool
        seconds = 0.25 + max(np.linalg.norm(T[:3, 3] - start[:3, 3]) / SPEED, turn(invert(start) @ T) / TURNING)
        for share in np.linspace(0, 1, int(seconds / STEP / 5)):
            self._aim(interpolate(start, T, (1 - np.cos(np.pi * share)) / 2))
            self.wait(5 * STEP)
        self.wait(0.06)

    def _jaws(self, gap: float) -> None:
        for side in range(2):
            self._data.actuator(f"jaw{self._chosen}{side}").ctrl = gap / 2
        self.wait(0.4)

    def open(self, gap: float) -> None:
        if isinstance(self.tool, Gripper):
            return self._jaws(gap)
        self._data.eq_active[-len(self._solids) :] = False
        return self.wait(0.3)

    def close(self) -> None:
        if isinstance(self.tool, Gripper):
            return self._jaws(-0.01)
        for index in [n for n in range(len(self._solids)) if self._seals(self.tool, n)][:1]:
            weld, T = self._model.equality(f"cup{index}"), invert(self.T_world_tool) @ self.pose(index)
            weld.obj1id[:] = self._model.body(f"tool{self._chosen}").id
            weld.data[:10], self._data.eq_active[weld.id] = np.r_[0, 0, 0, T[:3, 3], _quaternion(T)], True
        return self.wait(0.05)

    def _seals(self, cup: Suction, index: int) -> bool:
        """If the true surface is flat enough under the whole lip, and the vacuum bears the weight and its lever."""
        T, solid, radius = invert(self.T_world_tool) @ self.pose(index), self._solids[index], cup.cup_diameter / 2
        angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        lip = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        depths = _first_hits(Mesh(apply(T, solid.painted.mesh.vertices), solid.painted.mesh.faces), lip)
        if not abs(depths.mean()) < STROKE:
            return False
        plane, *_ = np.linalg.lstsq(terms := np.column_stack([lip, np.ones(len(lip))]), depths)
        lever = np.linalg.norm((self.centre(index) - self.T_world_tool[:3, 3])[:2])
        strong = 9.81 * solid.mass * (1 + lever / radius) < VACUUM * np.pi * radius**2
        return bool(
            np.ptp(depths - terms @ plane) < cup.give and np.hypot(*plane[:2]) < np.tan(np.radians(25)) and strong
        )


def _first_hits(mesh: Mesh, places: Array) -> Array:
    """The least z of the surface over each x and y, from a little behind z = 0; infinity where it has none."""
    corners = mesh.vertices[mesh.faces]
    low, high = corners.min(axis=1)[:, :2], corners.max(axis=1)[:, :2]
    corners = corners[((high > places.min(axis=0)) & (low < places.max(axis=0))).all(axis=1)]
    flat = corners[None, :, :, :2] - places[:, None, None]
    after = np.roll(flat, -1, axis=2)
    weights = np.roll(flat[..., 0] * after[..., 1] - flat[..., 1] * after[..., 0], -1, axis=2)
    depths = (weights * corners[..., 2]).sum(axis=2) / (weights.sum(axis=2) + 1e-30)
    hit = ((weights > 0).all(axis=2) | (weights < 0).all(axis=2)) & (depths > -3 * STROKE)
    return np.where(hit, depths, np.inf).min(axis=1, initial=np.inf)


def _quaternion(T: Array) -> Array:
    return Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True)
