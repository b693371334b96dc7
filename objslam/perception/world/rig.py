"""The hand and wrist camera that a world model was trained for. Everything is in the frame of the hand's root."""

import json
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.kinematics import Joint, Linkage
from objslam.geometry.meshing import Mesh

RATE = 10.0  # steps a second
CAMERA = Camera(80.0, 80.0, 47.5, 35.5, 96, 72)


class Rig(NamedTuple):
    linkage: Linkage  # a log alone gives it names and limits, and no links
    contact_names: list[str]
    T_root_camera: Array
    seat: Array  # where the middle of a held object usually is
    size: float  # how long such an object is

    @property
    def range(self) -> float:
        return float((self.seat - self.T_root_camera[:3, 3]) @ self.T_root_camera[:3, 2])

    def drawn(self, joints: Array) -> Array:
        """The depth image of the empty hand."""
        if not self.linkage.meshes:
            return np.zeros((CAMERA.height, CAMERA.width), np.float32)
        return self.linkage.drawn(joints, np.linalg.inv(self.T_root_camera), CAMERA)

    def stored(self) -> tuple[str, dict[str, Array]]:
        """As text and arrays."""
        root, joints, names, limits, meshes = self.linkage
        facts = {"root": root, "joints": joints, "names": names, "limits": limits, "links": list(meshes)}
        facts |= {name: getattr(self, name) for name in self._fields[1:]}
        arrays = {
            f"link {k} {part}": np.ascontiguousarray(getattr(mesh, part), kind)
            for k, mesh in enumerate(meshes.values())
            for part, kind in (("vertices", np.float32), ("faces", np.int32))
        }
        return json.dumps(facts, default=lambda each: each.tolist()), arrays

    @classmethod
    def restored(cls, text: str, arrays: dict[str, Array]) -> "Rig":
        facts = json.loads(text)
        joints = [Joint(a, b, np.array(T), np.array(twist), *rest) for a, b, T, twist, *rest in facts["joints"]]
        meshes = {
            name: Mesh(arrays[f"link {k} vertices"].astype(float), arrays[f"link {k} faces"])
            for k, name in enumerate(facts["links"])
        }
        linkage = Linkage(facts["root"], joints, facts["names"], np.array(facts["limits"]), meshes)
        return cls(
            linkage, facts["contact_names"], np.array(facts["T_root_camera"]), np.array(facts["seat"]), facts["size"]
        )
