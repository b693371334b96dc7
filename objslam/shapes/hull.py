"""A closed shape for an object that no prior knows.

Where depth was measured it is the fused depth. Elsewhere it is the convex hull of what was seen, mirrored and
touched, let down onto its floor, less whatever a camera has looked through and whatever lies under nothing known.
"""

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.field import Field, grid_field
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.shapes.cloud import Cloud
from objslam.shapes.mirror import far_side
from objslam.shapes.observation import View
from objslam.shapes.renderer import FAR

MIN_VOXEL, BAND = 0.0012, 0.006
MAX_CORNERS = 1500
NOISE_SWELL = 0.001  # by which noise inflates a convex hull
LEVEL = 0.8  # the upward part of a normal above which a surface is taken to have matter all the way under it
STEEPNESS = 3.0  # of the slope by which hidden surface falls away from known surface, for a camera at 45 degrees
PRESS_RADIUS, FELT_POINTS = 0.007, 100
PRESS_OVERRULES = 0.025  # how far from a press a mirror image is dropped
THICKNESS, MAX_THICKNESS = 0.3, 0.03  # of what lies on a pile: a share of its width, and metres
CROWD, LOOSE_SHARE = 8, 0.01  # points together, and of all points, that make a part and not strays
NOISE_BLUR = 0.002  # for one view
GUESS_WEIGHT = 0.15  # against one view


@kernel
def _fuse(
    camera: Camera, depth: Array, free_depth: Array, T_camera_voxels: Array, band: float, total: Array, weight: Array
) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            for k in range(total.shape[2]):
                T = T_camera_voxels
                z = max(T[2, 0] * i + T[2, 1] * j + T[2, 2] * k + T[2, 3], 1e-3)
                u = (T[0, 0] * i + T[0, 1] * j + T[0, 2] * k + T[0, 3]) / z * camera.fx + camera.cx + 0.5
                v = (T[1, 0] * i + T[1, 1] * j + T[1, 2] * k + T[1, 3]) / z * camera.fy + camera.cy + 0.5
                if not (0 <= u < camera.width and 0 <= v < camera.height):
                    continue
                own, trust, ahead = depth[int(v), int(u)], 0.0, band
                if own > 0:
                    ahead = min(own - z, band)
                    trust = min(max(2 + 2 * ahead / band, 0.0), 1.0)
                elif free_depth[int(v), int(u)] > z:
                    trust = 0.7
                total[i, j, k] += trust * ahead
                weight[i, j, k] += trust


@kernel
def _convex_distance(planes: Array, out: Array) -> None:
    """The planes (4, n) take voxel indices."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            column = out[i, j]
            column[:] = -1
            for p in range(planes.shape[1]):
                start = planes[0, p] * np.float32(i) + planes[1, p] * np.float32(j) + planes[3, p]
                for k in range(len(column)):
                    column[k] = max(column[k], start + planes[2, p] * np.float32(k))


def _without_strays(points: Array) -> Array:
    spacing = KDTree(points).query(points, min(6, len(points)))[0][:, -1]
    return spacing <= 3 * np.median(spacing) + 0.003


def _corners(cloud: Cloud, floor: float, touched: int) -> Array:
    """Points whose convex hull is the guess. The last `touched` of the cloud's points are presses."""
    seen = len(cloud.points) - touched
    picked = np.arange(0, seen, seen // MAX_CORNERS + 1)
    picked = np.r_[picked[_without_strays(cloud.points[picked])] if seen else picked, seen : len(cloud.points)]
    points, normals = cloud.points[picked], cloud.normals[picked]
    points[:, 2] = np.maximum(points[:, 2], floor)
    mirrored = points[:0]
    if cloud.has_depth:
        mirrored = far_side(cloud, points[picked < seen])
        if touched:
            mirrored = mirrored[KDTree(cloud.points[seen:]).query(mirrored)[0] > PRESS_OVERRULES]
    if cloud.piled and cloud.has_depth and not cloud.known_floor:
        width = np.ptp(points @ np.linalg.eigh(np.cov(points.T))[1][:, 1])
        behind = points - min(THICKNESS * width, MAX_THICKNESS) * normals
        behind[:, 2] = np.maximum(behind[:, 2], floor - BAND)
        return np.vstack(
            [points, mirrored, behind, points[points[:, 2] < floor + 0.008] * [1, 1, 0] + [0, 0, floor - BAND]]
        )
    under = points[(normals[:, 2] > LEVEL) | (points[:, 2] < floor + 0.008) | (not cloud.has_depth)]
    under = np.vstack([under, points.mean(axis=0)]) * [1, 1, 0] + [0, 0, floor - BAND]
    return np.vstack([points, mirrored, under])


def _roof(cells: Array, size: Array, steepness: float) -> Array:
    """For each column of voxels, how high matter may reach: to the points, falling away steeply beside them."""
    roof, (i, j, _) = np.full(size[:2], -1e3, np.float32), np.rint(cells).astype(int).clip(0, size - 1).T
    np.maximum.at(roof, (i, j), cells[:, 2])
    roof = ndimage.grey_closing(roof, 5)
    nearest = ndimage.distance_transform_edt(roof < -100, return_distances=False, return_indices=True)
    roof = np.where(ndimage.binary_fill_holes(roof > -100), roof[tuple(nearest)], roof)  # hidden by what stands on it
    slope = -steepness * np.hypot(*np.mgrid[-2:3, -2:3])
    for _ in range(int(size[2] / steepness / 2) + 1):
        roof = ndimage.grey_dilation(roof, structure=slope)
    return ndimage.gaussian_filter(roof, 1)


@kernel
def _blend_planes(points: Array, normals: Array, softness: float, out: Array) -> None:
    """The distance in voxels to the points' tangent planes, weighted steeply towards the nearest."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                total = weight = np.float32(0)
                for p in range(points.shape[1]):
                    x, y, z = np.float32(i) - points[0, p], np.float32(j) - points[1, p], np.float32(k) - points[2, p]
                    nearness = np.float32(1) / (x * x + y * y + z * z + np.float32(softness))
                    trust = nearness * nearness * nearness
                    total, weight = (
                        total + trust * (x * normals[0, p] + y * normals[1, p] + z * normals[2, p]),
                        weight + trust,
                    )
                out[i, j, k] = total / weight


def _felt(cells: Array, normals: Array, touched: int, voxel: float, size: Array) -> Array:
    """A smooth surface through the presses, which are the last points, and a like number of the seen ones."""
    seen, felt = len(cells) - touched, np.empty(size, np.float32)
    chosen = np.r_[0 : seen : seen // FELT_POINTS + 1, seen : len(cells) : touched // FELT_POINTS + 1]
    chosen = chosen[normals[chosen].any(axis=1)]
    places, directions = (np.ascontiguousarray(each[chosen].T, np.float32) for each in (cells, normals))
    _blend_planes(places, directions, (PRESS_RADIUS / voxel) ** 2, felt)
    return felt * voxel


def _bridged(values: Array, measured: Array, voxel: float) -> Array:
    """Join what was measured to the main piece by the thinnest of rods: a shaft may be too fine for the fused depth."""
    pieces, count = ndimage.label(values < 0)
    cells = np.rint(measured).astype(int).clip(0, np.array(values.shape) - 1)
    if not count or len(cells) < 2 * CROWD:
        return values
    main = np.argwhere(pieces == np.bincount(pieces[tuple(cells.T)], minlength=2)[1:].argmax() + 1)[::7]
    apart, nearest = KDTree(main).query(measured, eps=0.5)
    loose = np.flatnonzero(apart > 2 + BAND / voxel)
    crowds = (
        KDTree(measured[loose]).query_ball_point(measured[loose], BAND / voxel, return_length=True)
        if len(loose)
        else loose
    )
    if len(loose := loose[crowds >= CROWD]) < LOOSE_SHARE * len(measured):
        return values
    loose = loose[np.unique(cells[loose] // 3, axis=0, return_index=True)[1]]
    nodes = np.vstack([measured[loose], main[nearest[loose[apart[loose].argmin()]]]])
    starts, ends = minimum_spanning_tree(cdist(nodes, nodes)).nonzero()
    rods = np.vstack(
        [np.linspace(a, b, int(2 * np.linalg.norm(a - b)) + 2) for a, b in zip(nodes[starts], nodes[ends], strict=True)]
    )
    off_rods = np.ones(values.shape, bool)
    off_rods[tuple(np.rint(rods).astype(int).clip(2, np.array(values.shape) - 3).T)] = False
    return np.minimum(values, (ndimage.distance_transform_edt(off_rods) - 1.3) * voxel)


def _as_distance(values: Array, evidence: Array, voxel: float) -> Array:
    """The piece with the most evidence, without cavities, as a true distance away from its surface."""
    pieces, count = ndimage.label(values < 0)
    inside = pieces == (np.bincount(pieces.ravel(), evidence.ravel() + 1e-3)[1:].argmax() + 1 if count else -1)
    if not count:
        inside[np.unravel_index(values.argmin(), values.shape)] = True
    outside, _ = ndimage.label(~inside)
    inside = outside != outside[0, 0, 0]
    values = np.where(inside == (values < 0), values, np.where(inside, -voxel, voxel))
    # Depth along a ray overstates the distance to a slanted surface.
    slope = np.sqrt(sum(g**2 for g in np.gradient(values, voxel)))
    shell = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    near = values / np.maximum(slope, 0.3)
    steps, source = ndimage.distance_transform_edt(~shell, return_indices=True)
    far = (steps * voxel + np.abs(near[tuple(source)]).clip(0, voxel)) * np.where(inside, -1, 1)
    return ndimage.gaussian_filter(np.where(shell, near.clip(-voxel, voxel), far).astype(np.float32), 0.5)


def build_hull(cloud: Cloud, views: list[View], touched: int, T_world_ground: Array, cells: int) -> tuple[Field, Array]:
    """The field, and the pose of its frame: on the floor under the middle, with x along the longest side."""
    floor = cloud.floor()
    corners = _corners(cloud, floor, touched)
    heading = np.linalg.eigh(np.cov(corners[:, :2].T))[1][:, 1]
    T_ground_object = rigid(None, (*corners[:, :2].mean(axis=0), floor)) @ about_z(np.arctan2(heading[1], heading[0]))
    corners = apply(invert(T_ground_object), corners)
    low, high = corners.min(axis=0) - [BAND, BAND, 0], corners.max(axis=0) + BAND
    voxel = max(float(np.prod(high - low) / cells) ** (1 / 3), MIN_VOXEL)
    low, band = low - 2 * voxel, max(BAND, 2 * voxel)
    size = np.ceil((high - low) / voxel).astype(int) + 3
    T_object_voxels = rigid(voxel * np.eye(3), low)

    guess, total, weight = np.zeros((3, *size), np.float32)
    planes = ConvexHull(corners, qhull_options="QJ").equations @ T_object_voxels
    _convex_distance(np.ascontiguousarray(planes.T, np.float32), guess)
    T_world_object = T_world_ground @ T_ground_object
    for observation, T_world_camera in views:
        T_camera_voxels = invert(T_world_camera) @ T_world_object @ T_object_voxels
        # A side seen at a grazing angle has no depth, and masks often miss it. That must not cut through the object.
        free_depth = observation.free_depth * (observation.free_depth < FAR if observation.has_depth else 1)
        _fuse(observation.camera, observation.depth, free_depth, T_camera_voxels, band, total, weight)
    blur = max(0.6, NOISE_BLUR / np.sqrt(len(views)) / voxel)
    total, weight = ndimage.gaussian_filter(total, blur), ndimage.gaussian_filter(weight, blur)
    T_object_ground, heights = invert(T_ground_object), low[2] + voxel * np.arange(size[2])
    known, first_press = (apply(T_object_ground, cloud.points) - low) / voxel, len(cloud.points) - touched
    hidden = guess + NOISE_SWELL
    if cloud.normals[first_press:].any():
        felt = _felt(known, cloud.normals @ T_object_ground[:3, :3].T, touched, voxel, size)
        hidden = np.maximum(felt, guess)
    elif cloud.has_depth and not all(view.observation.cut_off for view in views):
        # The lower the cameras, the less of the top they have seen.
        steepness = STEEPNESS * np.tan(np.clip(cloud.elevation(), 0.1, 1.0))
        above = (
            np.arange(size[2]) - _roof(np.vstack([known, (corners - low) / voxel]), size, steepness)[..., None]
        ) * voxel
        hidden = np.maximum(hidden, above / np.hypot(1, steepness))
    fused = (total + GUESS_WEIGHT * hidden.clip(-band, band)) / (weight + GUESS_WEIGHT)
    # It is cut off under the floor, where the mesh is flattened later, or a base thinner than a voxel would vanish.
    values = np.maximum(np.maximum(fused, guess - 0.5 * NOISE_SWELL), -heights - 2 * voxel)
    values = _bridged(values, known[:first_press][:: first_press // 4000 + 1], voxel) if cloud.has_depth else values
    return grid_field(_as_distance(values, weight, voxel), np.array([low, low + voxel * (size - 1)])), T_world_object
