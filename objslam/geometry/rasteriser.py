"""The mesh rasteriser behind the simulator and every picture of a map."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply

NEAR = 0.01


class Raster(NamedTuple):
    depth: Array  # float32, 0 where nothing is
    face: Array  # -1 where nothing is
    weights: Array  # barycentric coordinates

    def interpolate(self, mesh: Mesh, values: Array) -> Array:
        """Spread per-vertex rows over the image."""
        return _interpolate(self.face, self.weights, mesh.faces, np.ascontiguousarray(values, np.float32))


@kernel
def _interpolate(face: Array, weights: Array, faces: Array, values: Array) -> Array:
    image = np.zeros((face.shape[0], face.shape[1], values.shape[1]), np.float32)
    for v in range(face.shape[0]):
        for u in range(face.shape[1]):
            if face[v, u] >= 0:
                for corner in range(3):
                    for k in range(values.shape[1]):
                        image[v, u, k] += weights[v, u, corner] * values[faces[face[v, u], corner], k]
    return image


@inner_kernel
def _cross(points: Array, a: int, b: int) -> tuple[float, float, float]:
    return (
        points[a, 1] * points[b, 2] - points[a, 2] * points[b, 1],
        points[a, 2] * points[b, 0] - points[a, 0] * points[b, 2],
        points[a, 0] * points[b, 1] - points[a, 1] * points[b, 0],
    )


@kernel
def _draw(points: Array, faces: Array, camera: Camera, depth: Array, face: Array, weights: Array) -> None:
    z = np.maximum(points[:, 2], NEAR)
    us, vs = points[:, 0] / z * camera.fx + camera.cx, points[:, 1] / z * camera.fy + camera.cy
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        if max(points[a, 2], points[b, 2], points[c, 2]) < NEAR:
            continue
        left, right, top, bottom = 0, camera.width - 1, 0, camera.height - 1
        if min(points[a, 2], points[b, 2], points[c, 2]) >= NEAR:
            left, right = max(left, int(np.ceil(min(us[a], us[b], us[c])))), min(right, int(max(us[a], us[b], us[c])))
            top, bottom = max(top, int(np.ceil(min(vs[a], vs[b], vs[c])))), min(bottom, int(max(vs[a], vs[b], vs[c])))
        if left > right or top > bottom:
            continue
        # Edge planes through the eye: they need no clipping and give perspective-correct weights.
        ea, eb, ec = _cross(points, b, c), _cross(points, c, a), _cross(points, a, b)
        volume = ea[0] * points[a, 0] + ea[1] * points[a, 1] + ea[2] * points[a, 2]
        for v in range(top, bottom + 1):
            y = (v - camera.cy) / camera.fy
            start, end = float(left), float(right)
            for edge in (ea, eb, ec):
                if right - left > 8 and abs(edge[0]) > 1e-12:  # skip what lies outside a wide triangle
                    crossing = camera.cx - camera.fx * (edge[1] * y + edge[2]) / edge[0]
                    start, end = (max(start, crossing), end) if edge[0] * volume > 0 else (start, min(end, crossing))
            for u in range(int(min(start, right)), min(int(max(end, -2.0)) + 1, right) + 1):
                x = (u - camera.cx) / camera.fx
                wa, wb, wc = ea[0] * x + ea[1] * y + ea[2], eb[0] * x + eb[1] * y + eb[2], ec[0] * x + ec[1] * y + ec[2]
                total = wa + wb + wc
                if min(wa * total, wb * total, wc * total) < -1e-9 * total * total or total * volume <= 0:
                    continue
                distance = volume / total
                if distance >= NEAR and (face[v, u] < 0 or distance < depth[v, u]):
                    depth[v, u], face[v, u] = distance, f
                    weights[v, u, 0], weights[v, u, 1], weights[v, u, 2] = wa / total, wb / total, wc / total


def rasterise(mesh: Mesh, T_camera_mesh: Array, camera: Camera) -> Raster:
    size = camera.height, camera.width
    raster = Raster(np.zeros(size, np.float32), np.full(size, -1, np.int32), np.zeros((*size, 3), np.float32))
    _draw(apply(T_camera_mesh, mesh.vertices), mesh.faces, camera, *raster)
    return raster


def merge(meshes: list[Mesh]) -> tuple[Mesh, Array]:
    """One mesh, and for each of its faces the index of the mesh that it came from."""
    starts = np.cumsum([0] + [len(m.vertices) for m in meshes[:-1]])
    faces = np.vstack([m.faces + start for m, start in zip(meshes, starts, strict=True)]).astype(np.int32)
    owner = np.repeat(np.arange(len(meshes)), [len(m.faces) for m in meshes])
    return Mesh(np.vstack([m.vertices for m in meshes]), faces), owner
