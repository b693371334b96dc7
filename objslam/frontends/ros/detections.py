"""The map's objects as vision_msgs detections."""

from collections.abc import Iterable

import numpy as np
from std_msgs.msg import Header
from vision_msgs.msg import BoundingBox3D, Detection3D, Detection3DArray, ObjectHypothesis, ObjectHypothesisWithPose

from objslam.core.map_object import MapObject
from objslam.frontends.ros import messages
from objslam.geometry.transforms import rigid


def _detection(head: Header, item: MapObject) -> Detection3D:
    """The map holds only what it believes in, so each score is 1. A covariance of zeros says that none is known."""
    vertices = item.mesh.vertices
    result = ObjectHypothesisWithPose(hypothesis=ObjectHypothesis(class_id=item.name, score=1.0))
    result.pose.pose, corners = (
        messages.pose(item.T_world_object),
        np.array([vertices.min(axis=0), vertices.max(axis=0)]),
    )
    centre = messages.pose(item.T_world_object @ rigid(None, corners.mean(axis=0)))
    box = BoundingBox3D(center=centre, size=messages.vector(corners[1] - corners[0]))
    return Detection3D(header=head, results=[result], bbox=box, id=str(item.id))


def detections(head: Header, objects: Iterable[MapObject]) -> Detection3DArray:
    return Detection3DArray(header=head, detections=[_detection(head, item) for item in objects])
