"""The crops that the pose network compares. Templates and queries are cut by the same code."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.depth import surfels
from objslam.geometry.exterior import studio
from objslam.geometry.meshing import Mesh, face_normals, unit
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import about_z, apply, invert, rigid

PATCH, SIDE, SAMPLES = 14, 7, 4  # pixels along a token, tokens along a crop, and depth samples along a token
TOKENS = SIDE * SIDE
MAX_STRETCH = 2.5
TEMPLATES = 12
_ROWS, _COLUMNS = np.divmod(np.arange(SAMPLES**2), SAMPLES)
_CENTRAL_FIRST = np.argsort(np.hypot(_ROWS - 1.4, _COLUMNS - 1.45))


class View(NamedTuple):
    """The view's frame has its origin amid the points seen, z along the line of sight and x along the mask.

    Lengths are in diameters. Every field may have a leading axis of views.
    """

    image: Array  # uint8, grey outside the mask
    samples: Array  # (TOKENS, SAMPLES², 7): point, normal and 1 where there is depth, else zeros
    anchors: Array  # (TOKENS, 7): the most central of each token's samples
    T_camera_view: Array  # in metres


def stacked(views: list[View]) -> View:
    return View(*map(np.stack, zip(*views, strict=True)))


def _crop(mask: Array, camera: Camera) -> tuple[Array, Array]:
    """`R_camera_view`, and the homography from the unit square to pixels.

    Laying the mask's long axis along x spares the network most of the turn within the image.
    """
    v, u = np.nonzero(mask)
    rays = camera.unproject(u, v, np.ones(len(u)))[:: max(1, len(u) // 2000)]
    facing = Rotation.align_vectors(rays.mean(axis=0), [0, 0, 1])[0].as_matrix()
    flat = (rays @ facing)[:, :2] / (rays @ facing[:, 2:])
    centred = flat - flat.mean(axis=0)
    along = np.linalg.eigh(centred.T @ centred)[1][:, 1]
    along *= np.copysign(1, ((centred @ along) ** 3).sum())
    roll = about_z(np.arctan2(along[1], along[0]))[:3, :3]
    low, high = (flat @ roll[:2, :2]).min(axis=0), (flat @ roll[:2, :2]).max(axis=0)
    size = np.maximum(high - low, (high - low).max() / MAX_STRETCH) + 1 / camera.fx
    window = np.column_stack([np.diag([*size, 0])[:, :2], [*(low + high - size) / 2, 1]])
    return facing @ roll, camera.matrix @ facing @ roll @ window


def _warped(image: Array, homography: Array, side: int, interpolation: int) -> Array:
    to_square = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, side]]) / side
    return cv2.warpPerspective(image, homography @ to_square, (side, side), flags=interpolation | cv2.WARP_INVERSE_MAP)


def cut_view(colour: Array, depth: Array, mask: Array, camera: Camera, diameter: float) -> View:
    R_camera_view, homography = _crop(mask, camera)
    fine = _warped(np.where(mask[..., None], colour, np.uint8(128)), homography, 2 * SIDE * PATCH, cv2.INTER_LINEAR)
    image = cv2.resize(fine, (SIDE * PATCH,) * 2, interpolation=cv2.INTER_AREA)
    numbered = np.arange(1, mask.size + 1, dtype=np.float32).reshape(mask.shape) * mask
    pixels = _warped(numbered, homography, SIDE * SAMPLES, cv2.INTER_NEAREST).astype(int) - 1
    pixels = pixels.reshape(SIDE, SAMPLES, SIDE, SAMPLES).swapaxes(1, 2).ravel()
    found = surfels(depth * mask, camera, *np.divmod(pixels.clip(0), camera.width)[::-1])
    valid = (pixels >= 0) & (found.support > 0.3)
    if valid.any():
        valid &= np.linalg.norm(found.points - np.median(found.points[valid], axis=0), axis=1) < diameter
    T_camera_view = rigid(R_camera_view, found.points[valid].sum(axis=0) / max(valid.sum(), 1))
    columns = [apply(invert(T_camera_view), found.points) / diameter, found.normals @ R_camera_view, valid]
    samples = (np.column_stack(columns) * valid[:, None]).astype(np.float32).reshape(TOKENS, SAMPLES**2, 7)
    central = _CENTRAL_FIRST[samples[:, _CENTRAL_FIRST, 6].argmax(axis=1)]
    return View(image, samples, samples[np.arange(TOKENS), central], T_camera_view)


def template_views(mesh: Mesh, colours: Array, centre: Array, diameter: float) -> tuple[View, Array]:
    """Views from all round, lit from the camera, and `T_mesh_view` of each."""
    camera, poses = studio(centre, diameter, TEMPLATES, 160)
    views, normals = [], unit(face_normals(mesh))
    for T_camera_mesh in poses:
        raster = rasterise(mesh, T_camera_mesh, camera)
        mask = raster.face >= 0
        mask[80, 80] |= not mask.any()  # a sheet seen edge on
        shading = 0.6 + 0.4 * np.abs(normals[raster.face] @ T_camera_mesh[2, :3, None])
        image = (raster.interpolate(mesh, colours) * shading).clip(0, 255).astype(np.uint8)
        views.append(cut_view(image, raster.depth, mask, camera, diameter))
    templates = stacked(views)
    return templates, np.linalg.inv(poses) @ templates.T_camera_view


def principal_frame(points: Array) -> Array:
    """`T_mesh_principal`: centred on the points' box, with x along their greatest spread and z along their least."""
    axes = np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    axes[:, 2] *= np.linalg.det(axes)
    return rigid(axes, axes @ ((points @ axes).min(axis=0) + (points @ axes).max(axis=0)) / 2)
