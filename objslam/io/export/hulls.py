"""Convex bodies: making them, cutting them, parting two that overlap, and casting rays at many."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.meshing import Mesh, face_normals
from objslam.geometry.planes import heights

SLIVER = 1e-9  # cubic metres: engines refuse a piece with no volume


class Hull(NamedTuple):
    mesh: Mesh
    planes: Array  # of the faces, with heights that are positive outside
    box: Array  # the least and the greatest corner

    def cut(self, plane: Array, margin: float = 0.0) -> "Hull | None":
        """What lies that far below the plane, or further."""
        (vertices, faces), rise = self.mesh, heights(plane, self.mesh.vertices) + margin
        if rise.max() <= 0:
            return self
        a, b = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
        a, b = (end[(rise[a] < 0) & (rise[b] >= 0)] for end in (a, b))
        crossings = vertices[a] + (vertices[b] - vertices[a]) * (rise[a] / (rise[a] - rise[b]))[:, None]
        return hull_of(np.vstack([vertices[rise < 0], crossings]))


def hull_of(points: Array) -> Hull | None:
    """None for a sliver."""
    try:
        found = ConvexHull(points)
    except (QhullError, ValueError):
        return None
    if found.volume < SLIVER:
        return None
    vertices, faces = points[found.vertices], np.searchsorted(found.vertices, found.simplices).astype(np.int32)
    outward = (face_normals(Mesh(vertices, faces)) * found.equations[:, :3]).sum(axis=1, keepdims=True) > 0
    box = np.array([found.min_bound, found.max_bound])
    return Hull(Mesh(vertices, np.where(outward, faces, faces[:, ::-1])), found.equations, box)


def overlap(a: Hull, b: Hull, gap: float) -> tuple[Array, float] | None:
    """Unless they are `gap` apart: the plane midway through their overlap, facing b, and how deep that is."""
    ours, theirs = a.mesh.vertices, b.mesh.vertices

    def depths(ways: Array) -> Array:
        return np.asarray((ours @ ways.T).max(axis=0) - (theirs @ ways.T).min(axis=0))

    ways = np.vstack([a.planes[:, :3], -b.planes[:, :3]])
    if depths(ways).min() <= -gap:
        return None
    # The shortest way out may cross two edges. It is the nearest face of the hull of their differences.
    faces = ConvexHull((ours[:, None] - theirs).reshape(-1, 3), qhull_options="QJ").equations
    way = faces[faces[:, 3].argmax(), :3]
    depth = float(depths(way[None])[0])
    return None if depth <= -gap else (np.append(way, depth / 2 - (ours @ way).max()), depth)


def neighbours(boxes: Array, box: Array, margin: float) -> Array:
    """The indices of the (n, 2, 3) boxes that come that near to one."""
    return np.flatnonzero(((boxes[:, 0] < box[1] + margin) & (boxes[:, 1] > box[0] - margin)).all(axis=1))


@kernel
def _cast(rays: Array, reach: float, planes: Array, ends: Array, boxes: Array) -> tuple[Array, Array]:
    lengths, struck = np.full(len(rays), reach), np.full(len(rays), -1)
    for ray in range(len(rays)):
        x, y, z, dx, dy, dz = rays[ray]
        for hull in range(len(boxes)):
            apart = False
            for axis in range(3):
                start, end = rays[ray, axis], rays[ray, axis] + lengths[ray] * rays[ray, axis + 3]
                apart |= min(start, end) > boxes[hull, 1, axis] or max(start, end) < boxes[hull, 0, axis]
            if apart:
                continue
            entry, leaving, face = 0.0, lengths[ray], ends[hull]
            for each in range(ends[hull], ends[hull + 1]):
                height = planes[each, 0] * x + planes[each, 1] * y + planes[each, 2] * z + planes[each, 3]
                slope = planes[each, 0] * dx + planes[each, 1] * dy + planes[each, 2] * dz
                if height > 0 and slope >= 0:
                    leaving = -1.0
                elif slope < 0 and -height / slope > entry:
                    entry, face = -height / slope, each
                elif slope > 0:
                    leaving = min(leaving, -height / slope)
                if entry >= leaving:
                    break
            if entry < leaving:
                lengths[ray], struck[ray] = entry, face
    return lengths, struck


def cast(starts: Array, ways: Array, reach: float, hulls: list[Hull]) -> tuple[Array, Array, Array]:
    """How far each ray gets, the index of the hull that it strikes or else -1, and the plane of that face."""
    planes, ends = np.vstack([x.planes for x in hulls]), np.cumsum([0, *(len(x.planes) for x in hulls)])
    lengths, faces = _cast(np.hstack([starts, ways]), reach, planes, ends, np.array([x.box for x in hulls]))
    return lengths, np.searchsorted(ends, faces, "right") - 1, planes[faces]
