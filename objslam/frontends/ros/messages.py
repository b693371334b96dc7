"""Between arrays and ROS's plain messages."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, Transform, TransformStamped, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import ColorRGBA, Header

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import rigid
from objslam.io.sources.ros_camera import TRANSPORT


def header(frame: str, stamp: Time | None = None) -> Header:
    return Header(stamp=stamp or Time(), frame_id=frame)


def points(rows: Array) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in rows.astype(float).tolist()]


def vector(values: Array) -> Vector3:
    x, y, z = map(float, values)
    return Vector3(x=x, y=y, z=z)


def colours(rows: Array) -> list[ColorRGBA]:
    return [ColorRGBA(r=r, g=g, b=b, a=1.0) for r, g, b in (np.atleast_2d(rows) / 255).tolist()]


def _quaternion(T: Array) -> Quaternion:
    x, y, z, w = Rotation.from_matrix(T[:3, :3], assume_valid=True).as_quat().tolist()
    return Quaternion(x=x, y=y, z=z, w=w)


def pose(T: Array) -> Pose:
    return Pose(position=points(T[None, :3, 3])[0], orientation=_quaternion(T))


def poses(head: Header, matrices: Iterable[Array]) -> PoseArray:
    return PoseArray(header=head, poses=[pose(T) for T in matrices])


def transform(head: Header, child: str, T: Array) -> TransformStamped:
    placed = Transform(translation=vector(T[:3, 3]), rotation=_quaternion(T))
    return TransformStamped(header=head, child_frame_id=child, transform=placed)


def matrix(placed: Pose | Transform) -> Array:
    t, q = (placed.position, placed.orientation) if isinstance(placed, Pose) else (placed.translation, placed.rotation)
    return rigid(Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), (t.x, t.y, t.z))


def image_type(topic: str) -> type:
    return CompressedImage if TRANSPORT.search(topic) else Image


def as_in_a_bag(image: Image | CompressedImage) -> Any:
    """There its bytes are a numpy array."""
    fields = {name: getattr(image, name) for name in image.get_fields_and_field_types()}
    return SimpleNamespace(**fields | {"data": np.frombuffer(image.data, np.uint8)})


def diagnosis(name: str, level: bytes, text: str) -> DiagnosticStatus:
    return DiagnosticStatus(level=level, name=name, message=text, hardware_id="objslam")
