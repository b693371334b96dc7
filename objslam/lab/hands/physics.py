"""A hand on position servos with one loose object, in MuJoCo. Each link, and the object, collides as its hull."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import rigid
from objslam.lab.hands.palm import Palm, parts_of
from objslam.perception.world.rig import RATE

SUBSTEPS, RAMP = 20, 5  # for each step; and the parts in which a new target is eased in
STIFFNESS, DAMPING, TORQUE, ARMATURE = 3.0, 0.1, 0.7, 0.002  # of a hinge, as an Allegro's; a slide's are at a lever
LEVER, FELT = 0.05, 0.05  # metres; the newtons that close a contact switch
AWAY = 1.3  # object sizes from the seat at which a thing has been dropped


class Material(NamedTuple):
    mass: float = 0.08
    friction: float = 0.9
    strength: float = 1.0  # of the servos


def _quaternion(T: Array) -> Array:
    return Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True)


def _add_hull(spec: Any, body: Any, points: Array, corners: int, **options: Any) -> None:
    name = f"hull {len(spec.meshes)}"
    spec.add_mesh(
        name=name, uservert=points.ravel(), maxhullvert=corners, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
    )
    body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, **options)


def _hand(palm: Palm, material: Material) -> tuple[Any, dict[str, Any]]:
    linkage, spec = palm.rig.linkage, mujoco.MjSpec()
    spec.option.timestep, spec.option.integrator = 1 / RATE / SUBSTEPS, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone, spec.option.impratio, spec.option.tolerance = mujoco.mjtCone.mjCONE_ELLIPTIC, 5, 1e-5
    spec.compiler.degree = False
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-3, 1e-7
    bodies = {linkage.root: spec.worldbody.add_body(name="link")}
    for k, (parent, child, T, twist, driver, gain, offset) in enumerate(linkage.joints):
        body = bodies[child] = bodies[parent].add_body(name=f"link {k}", pos=T[:3, 3], quat=_quaternion(T), gravcomp=1)
        if twist.any():
            lever = 1.0 if (turns := twist[:3].any()) else LEVER
            kind = mujoco.mjtJoint.mjJNT_HINGE if turns else mujoco.mjtJoint.mjJNT_SLIDE
            axis, place = twist[:3] if turns else twist[3:], np.cross(twist[:3], twist[3:])
            joint = body.add_joint(name=f"joint {k}", type=kind, axis=axis, pos=place, armature=ARMATURE / lever**2)
            joint.range = np.sort(gain * linkage.limits[driver] + offset) + np.array([-1e-3, 1e-3])
            servo = spec.add_actuator(target=f"joint {k}", trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=material.strength * STIFFNESS / lever**2, kv=DAMPING / lever**2)
            servo.forcerange = -TORQUE / lever, TORQUE / lever
    for name, mesh in linkage.meshes.items():
        _add_hull(spec, bodies[name], mesh.vertices, 24, friction=(0.01, 0, 0))
    return spec, bodies


class HandPhysics:
    """The world is the frame of the hand's root. `points` are the object's, about its middle."""

    def __init__(self, palm: Palm, points: Array, material: Material = Material()) -> None:  # noqa: B008
        self.palm, linkage = palm, palm.rig.linkage
        spec, bodies = _hand(palm, material)
        thing = spec.worldbody.add_body(name="thing")
        thing.add_freejoint()
        _add_hull(spec, thing, points, 48, mass=material.mass, friction=(material.friction, 0.003, 0), condim=4)
        moving = [each for each in linkage.joints if each.twist.any()]
        self._drivers = np.array([each.driver for each in moving])
        self._gains, self._offsets = np.array([(each.gain, each.offset) for each in moving]).T
        self._own = [int(np.argmax((self._drivers == k) * (1 + (self._gains == 1)))) for k in range(len(linkage.names))]
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self._places = self._model.jnt_qposadr[self._model.actuator_trnid[:, 0]]  # MuJoCo has its own order of joints
        # Hulls that overlap with the fingers straight are only neighbours.
        self.place(np.clip(0, *linkage.limits.T), rigid(None, (9, 9, 9)))
        for pair in {tuple(self._model.geom_bodyid[each]) for each in self._data.contact.geom}:
            spec.add_exclude(bodyname1=self._model.body(pair[0]).name, bodyname2=self._model.body(pair[1]).name)
        self._model = spec.compile()
        self._data, self._part = mujoco.MjData(self._model), np.full(self._model.nbody, -1)
        for k, links in enumerate(parts_of(linkage).values()):
            self._part[[self._model.body(bodies[name].name).id for name in links]] = k
        self.tilt(np.zeros(2))

    def tilt(self, lean: Array) -> None:
        """Of gravity, along and across the fingers, over its pull into the palm."""
        self._model.opt.gravity = self.palm.axes @ np.append(lean, -1) * 9.81 / np.sqrt(1 + lean @ lean)

    def place(self, joints: Array, T_root_object: Array) -> None:
        mujoco.mj_resetData(self._model, self._data)
        self._data.ctrl = self._gains * joints[self._drivers] + self._offsets
        self._data.qpos[self._places] = self._data.ctrl
        self._data.qpos[-7:] = np.r_[T_root_object[:3, 3], _quaternion(T_root_object)]
        mujoco.mj_forward(self._model, self._data)

    def step(self, targets: Array) -> None:
        for eased in np.linspace(self._data.ctrl, self._gains * targets[self._drivers] + self._offsets, RAMP + 1)[1:]:
            self._data.ctrl = eased
            mujoco.mj_step(self._model, self._data, SUBSTEPS // RAMP)

    @property
    def joints(self) -> Array:
        return ((self._data.qpos[self._places] - self._offsets) / self._gains)[self._own]

    @property
    def T_root_object(self) -> Array:
        mujoco.mju_quat2Mat(rotation := np.zeros(9), self._data.qpos[-4:])
        return rigid(rotation.reshape(3, 3), self._data.qpos[-7:-4])

    @property
    def is_dropped(self) -> bool:
        return bool(np.linalg.norm(self._data.qpos[-7:-4] - self.palm.rig.seat) > AWAY * self.palm.rig.size)

    def contacts(self) -> Array:
        """For each rigid part, whether the object presses on it."""
        found = self._data.contact
        bodies = np.sort(self._model.geom_bodyid[found.geom], axis=1)
        felt = (bodies[:, 1] == self._model.nbody - 1) & (found.efc_address >= 0)
        forces = self._data.efc_force[found.efc_address[felt]]
        return np.bincount(self._part[bodies[felt, 0]], forces, len(self.palm.rig.contact_names)) > FELT
