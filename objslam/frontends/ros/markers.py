"""The map for RViz."""

from array import array

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from objslam.frontends.ros import messages
from objslam.frontends.ros.outlines import Outline
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import rigid
from objslam.io.pictures import BY_ORIGIN

LAYERS = ("real colours", "seen or guessed", "names")
TEXT_HEIGHT, WHITE = 0.02, np.full(3, 255)


class MarkerChanges:
    """A marker is locked to its object's frame, so tf moves it and only a new shape is sent again."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._sent = prefix, dict[int, Outline]()

    def message(self, outlines: dict[int, Outline], whole: bool) -> MarkerArray | None:
        before, self._sent = {} if whole else self._sent, outlines
        markers = [Marker(action=Marker.DELETEALL)] * whole
        markers += [Marker(ns=x, id=n, action=Marker.DELETE) for n in before.keys() - outlines.keys() for x in LAYERS]
        for number, now in outlines.items():
            if not (then := before.get(number)) or then.surface is not now.surface or then.item.name != now.item.name:
                markers += self._of(now)
        return MarkerArray(markers=markers) if markers else None

    def _of(self, outline: Outline) -> list[Marker]:
        item, surface = outline.item, outline.surface
        (vertices, faces), by_origin = surface.mesh, BY_ORIGIN.of(surface)
        common = {"header": messages.header(f"{self._prefix}{item.id}"), "id": item.id, "frame_locked": True}
        common["color"], places, corners = messages.colours(WHITE)[0], messages.points(vertices), faces.ravel().tolist()
        solid = {
            "type": Marker.TRIANGLE_LIST,
            "scale": messages.vector(np.ones(3)),
            "points": [places[i] for i in corners],
        }
        paints = map(messages.colours, (by_origin if surface.colours is None else surface.colours, by_origin))
        markers = [
            Marker(ns=layer, colors=[paint[i] for i in corners], **solid, **common)
            for layer, paint in zip(LAYERS, paints, strict=False)
        ]
        up = item.T_world_object[2, :3]
        above = vertices.mean(axis=0) + up * (((vertices - vertices.mean(axis=0)) @ up).max() + TEXT_HEIGHT)
        label = Marker(ns=LAYERS[2], type=Marker.TEXT_VIEW_FACING, text=f"{item.id}:{item.name}", **common)
        label.pose, label.scale.z = messages.pose(rigid(None, above)), TEXT_HEIGHT
        return [*markers, label]


def cloud(head: Header, points: Array) -> PointCloud2:
    fields = [PointField(name=axis, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, axis in enumerate("xyz")]
    sizes = {"height": 1, "width": len(points), "point_step": 12, "row_step": 12 * len(points)}
    return PointCloud2(
        header=head, fields=fields, data=array("B", points.astype("<f4").tobytes()), is_dense=True, **sizes
    )
