"""A robot's joints and links, from its URDF or its MJCF."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from objslam.errors import InputError, missing_extra
from objslam.geometry.arrays import Array
from objslam.geometry.kinematics import Joint, Linkage
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import Painted, simplified
from objslam.geometry.rasteriser import merge
from objslam.geometry.transforms import apply, rigid
from objslam.io.urdf import MAX_BYTES, link_mesh, read_urdf

if TYPE_CHECKING:
    from yourdfpy import URDF

DETAIL = 0.003  # metres to which the meshes are simplified
UNLIMITED = -np.inf, np.inf


def _joints(path: Path, robot: "URDF") -> list[Joint]:
    """From the root outwards."""
    names, joints, placed = robot.actuated_joint_names, [], [robot.base_link]
    for parent in placed:
        for each in (x for x in robot.robot.joints if x.parent == parent and x.child not in placed):
            driver = each.mimic.joint if each.mimic else each.name
            if each.type in ("planar", "floating") or (each.type != "fixed" and driver not in names):
                raise InputError(f"{path}: joint {each.name} has no one position of its own; make it fixed or revolute")
            joint = Joint(parent, each.child, np.eye(4) if each.origin is None else each.origin, np.zeros(6))
            if each.type != "fixed":
                twist = np.roll(np.r_[each.axis, 0, 0, 0], 3 * (each.type == "prismatic")) / np.linalg.norm(each.axis)
                joint = joint._replace(twist=twist, driver=names.index(driver))
            if each.mimic:
                gain = 1.0 if each.mimic.multiplier is None else each.mimic.multiplier
                joint = joint._replace(gain=gain, offset=each.mimic.offset or 0.0)
            joints.append(joint)
            placed.append(each.child)
    return joints


def _from_urdf(path: Path, visual: bool) -> Linkage:
    robot = read_urdf(path)
    joints = _joints(path, robot)
    limits = [
        (x.limit.lower, x.limit.upper)
        if x.type != "continuous" and x.limit and None not in (x.limit.lower, x.limit.upper)
        else UNLIMITED
        for x in robot.actuated_joints
    ]
    links = [robot.base_link, *(joint.child for joint in joints)]
    meshes = {name: mesh for name in links if (mesh := link_mesh(path, robot, name, visual))}
    return Linkage(robot.base_link, joints, robot.actuated_joint_names, np.reshape(limits, (-1, 2)), meshes)


def _pose(part: Any) -> Array:
    return rigid(Rotation.from_quat(part.quat, scalar_first=True).as_matrix(), part.pos)


def _solid(model: Any, geom: Any) -> Mesh | None:
    from mujoco import mjtGeom as Kind

    kind, (a, b, c) = geom.type[0], geom.size
    if kind == Kind.mjGEOM_MESH:
        mesh = model.mesh(geom.dataid[0])
        vertices, faces = model.mesh_vert[mesh.vertadr[0] :], model.mesh_face[mesh.faceadr[0] :]
        solid = trimesh.Trimesh(vertices[: mesh.vertnum[0]], faces[: mesh.facenum[0]], process=False)
    elif kind == Kind.mjGEOM_BOX:
        solid = trimesh.creation.box(2 * geom.size)
    elif kind == Kind.mjGEOM_CYLINDER:
        solid = trimesh.creation.cylinder(a, 2 * b)
    elif kind == Kind.mjGEOM_CAPSULE:
        solid = trimesh.creation.capsule(2 * b, a, (8, 12))
    elif kind in (Kind.mjGEOM_SPHERE, Kind.mjGEOM_ELLIPSOID):
        solid = trimesh.creation.icosphere(2).apply_scale((a, b or a, c or a))
    else:
        return None
    return Mesh(apply(_pose(geom), np.array(solid.vertices)), np.array(solid.faces))


def _from_mjcf(path: Path) -> Linkage:
    """The tree with the most joints. Each hinge and slide is a position, whatever tendons or equalities tie it."""
    with missing_extra("physics", "reading MJCF"):
        import mujoco
    try:
        model = mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise InputError(f"{path}: MuJoCo cannot read it ({' '.join(str(error).split())}); correct that") from error
    if not model.njnt:
        raise InputError(f"{path}: has no joints; name a hand's description")
    top = int(np.bincount(model.body_rootid[model.jnt_bodyid]).argmax())
    names = {k: model.body(k).name or f"body {k}" for k in np.flatnonzero(model.body_rootid == top).tolist()}
    joints, driven, limits, meshes = list[Joint](), list[str](), list[Any](), {}
    for number, name in names.items():
        body = model.body(number)
        parent, T = names.get(body.parentid[0], "world"), _pose(body) if number != top else np.eye(4)
        for joint in map(model.joint, np.flatnonzero(model.jnt_bodyid == number)):
            if joint.type[0] == mujoco.mjtJoint.mjJNT_BALL:
                raise InputError(f"{path}: joint {joint.name} has no one position of its own; make it hinges")
            if joint.type[0] != mujoco.mjtJoint.mjJNT_FREE:
                turns, child = joint.type[0] == mujoco.mjtJoint.mjJNT_HINGE, f"{name} {len(driven)}"
                twist = np.r_[joint.axis, np.cross(joint.pos, joint.axis)] if turns else np.r_[0, 0, 0, joint.axis]
                joints.append(Joint(parent, child, T, twist, len(driven), 1.0, -float(joint.qpos0[0])))
                driven.append(joint.name or f"joint {joint.id}")
                limits.append(joint.range if joint.limited[0] else UNLIMITED)
                parent, T = child, np.eye(4)
        joints.append(Joint(parent, name, T, np.zeros(6)))
        if parts := [x for k in np.flatnonzero(model.geom_bodyid == number) if (x := _solid(model, model.geom(k)))]:
            meshes[name] = merge(parts)[0]
    return Linkage("world", joints, driven, np.reshape(limits, (-1, 2)), meshes)


def read_linkage(path: Path, visual: bool = False) -> Linkage:
    """Of a URDF it takes the collision shapes, or else the `visual` ones."""
    is_mjcf = path.is_file() and path.stat().st_size <= MAX_BYTES and b"<mujoco" in (text := path.read_bytes())
    found = _from_mjcf(path) if is_mjcf and b"<robot" not in text else _from_urdf(path, visual)
    light = {name: simplified(Painted(x, x.vertices), DETAIL).mesh for name, x in found.meshes.items()}
    return found._replace(meshes=light)
