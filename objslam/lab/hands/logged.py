"""A user's logged rollouts: an .npz file for each."""

import zipfile
from pathlib import Path

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.kinematics import Linkage
from objslam.geometry.transforms import apply, invert
from objslam.io.linkages import read_linkage
from objslam.lab.hands.rollouts import Rollout, labels_of
from objslam.perception.world.network import FAR, ON_HAND
from objslam.perception.world.rig import CAMERA, Rig

NEEDED, OPTIONAL = ("depth", "joints", "contacts", "action", "T_root_object"), ("mask", "dropped", "surface")
SIZE, REACH = 0.075, 0.9  # of an object whose surface is not logged, in metres; of its pixels from its middle, in sizes


def _read(path: Path, joints: int | None, contacts: int | None) -> dict[str, Array]:
    try:
        with np.load(path) as file:
            log = {name: file[name] for name in (*NEEDED, *OPTIONAL) if name in file}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not an .npz of plain arrays; write it with numpy.savez") from error
    if missing := [name for name in NEEDED if name not in log or log[name].ndim < 2]:
        raise InputError(f"{path}: has no array {missing[0]} with a row for each step; give {', '.join(NEEDED)}")
    steps, joints, picture = len(log["depth"]), joints or log["joints"].shape[-1], (CAMERA.height, CAMERA.width)
    rows = {"depth": picture, "mask": picture, "joints": (joints,), "action": (joints,), "T_root_object": (4, 4)}
    rows |= {"contacts": (contacts or log["contacts"].shape[-1],), "dropped": ()}
    for name, each in log.items():
        if each.shape != (shape := (steps, *rows[name]) if name in rows else (max(each.size // 3, 1), 3)):
            raise InputError(f"{path}: {name} has shape {each.shape}; give it {shape}")
        if each.dtype.kind not in "buif" or (name != "depth" and not np.isfinite(each).all()):
            raise InputError(f"{path}: {name} holds what is not a finite number; cut those steps out")
    if log["depth"].dtype.kind != "f" or not 0.02 < np.median(log["depth"][log["depth"] > 0]) < 5:
        raise InputError(f"{path}: its depth is not float metres; convert it")
    return log


def _rollout(rig: Rig, log: dict[str, Array]) -> Rollout:
    """Without a mask, the object is what is near its middle and is not the hand."""
    depth, poses = np.nan_to_num(log["depth"], posinf=0).astype(np.float32), log["T_root_object"].astype(float)
    hand, middles = np.array(list(map(rig.drawn, log["joints"]))), apply(invert(rig.T_root_camera), poses[:, :3, 3])
    near = np.linalg.norm(CAMERA.points(depth) - middles[:, None, None], axis=-1) < REACH * rig.size
    mask = log.get("mask", near & ((hand == 0) | (depth < hand - ON_HAND * rig.size))) != 0
    clean = np.where(depth <= 0, np.nan, depth * (depth < rig.range + FAR * rig.size))
    labels = labels_of(rig, poses, log.get("surface"), log.get("dropped", np.zeros(len(poses))) != 0)
    pictures = clean.astype(np.float16), mask & (clean > 0), hand.astype(np.float16)
    return Rollout(*pictures, *(log[x].astype(np.float32) for x in ("joints", "action")), log["contacts"] > 0, *labels)  # type: ignore[call-arg]


def logged(folder: Path, T_root_camera: Array, description: Path | None) -> tuple[Rig, list[Rollout]]:
    if not (paths := sorted(each for each in folder.glob("[!.]*") if each.suffix.lower() == ".npz")):
        raise InputError(f"{folder}: holds no .npz files; name a folder with one for each rollout")
    linkage = read_linkage(description, visual=True) if description else None
    first = _read(paths[0], len(linkage.names) if linkage else None, None)
    joints, contacts = first["joints"].shape[1], first["contacts"].shape[1]
    logs = [first, *(_read(path, joints, contacts) for path in paths[1:])]
    moves = np.vstack([log["joints"] for log in logs])
    met = np.column_stack([moves.min(axis=0) - 0.05, moves.max(axis=0) + 0.05])
    linkage = linkage or Linkage("root", [], [f"joint {k}" for k in range(joints)], met, {})
    linkage = linkage._replace(limits=np.where(np.isfinite(linkage.limits), linkage.limits, met))
    seat = np.median(np.vstack([log["T_root_object"][:, :3, 3] for log in logs]), axis=0)
    sizes = [np.ptp(log["surface"], axis=0).max() for log in logs if "surface" in log]
    rig = Rig(linkage, [f"contact {k}" for k in range(contacts)], T_root_camera, seat, float(np.median(sizes or SIZE)))
    if not CAMERA.project(apply(invert(T_root_camera), seat))[2]:
        raise InputError(f"{folder}: the camera does not look at the objects; give both poses in the frame of the root")
    return rig, [_rollout(rig, log) for log in logs]
