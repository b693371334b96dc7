"""Pictures of parts: textures, soft shadows, highlights and reflections, over the rasteriser."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh, unit
from objslam.geometry.rasteriser import Raster, merge, rasterise
from objslam.geometry.transforms import invert, look_at
from objslam.lab.simulation.catalogue import Part

LAMP_DISTANCE, LAMP = 3.0, Camera(760.0, 760.0, 160.0, 160.0, 320, 320)
MIRROR = 0.33  # the share that a surface must reflect to fool a depth sensor
SMOOTH = 0.8  # the cosine between a face and its corner's normal, below which the edge there is sharp


class Layer(NamedTuple):
    """Parts as one mesh."""

    mesh: Mesh
    material: Array  # of each face
    size: Array  # of each face's part
    attributes: Array  # of each vertex: its normal, its place in its part's unit cube, and its colour


class Surface(NamedTuple):
    """Images of what the camera sees, in the world's frame."""

    depth: Array
    material: Array  # -1 where nothing is
    point: Array
    normal: Array
    incidence: Array
    albedo: Array


class Seen(NamedTuple):
    radiance: Array
    beyond: Array  # how far behind a mirror its image is; 0 elsewhere


class Lamps(NamedTuple):
    T_lamp_world: Array
    depths: Array  # what each sees


def layer_of(parts: list[Part], materials: list[int]) -> Layer:
    mesh, index = merge([Mesh(part.placed(part.model.mesh.vertices), part.model.mesh.faces) for part in parts])
    attributes = [
        np.concatenate(
            [p.model.normals @ (p.rotation / p.scale).T, p.model.mesh.vertices / p.model.size, p.model.colours],
            axis=1,
            dtype=np.float32,
        )
        for p in parts
    ]
    sizes = np.array([part.model.size * part.scale for part in parts], np.float32)
    return Layer(mesh, np.array(materials, np.int32)[index], sizes[index], np.vstack(attributes))


def lamps_over(rng: Generator, casters: Mesh, centre: Array, towards: Array) -> Lamps:
    """Four lamps, above the scene and rather on its open side."""
    directions = unit(
        np.abs(rng.normal(1, 0.4, (4, 1))) * [0, 0, 1] + towards + rng.normal(0, 0.65, (4, 3)) * [1, 1, 0]
    )
    poses = np.array([invert(look_at(centre + LAMP_DISTANCE * direction, centre)) for direction in directions])
    return Lamps(poses, np.array([rasterise(casters, T, LAMP).depth for T in poses]))


@inner_kernel
def _texel(tiles: Array, tile: int, s: float, t: float, channel: int) -> float:
    """Bilinear, and mirrored beyond 0 and 1."""
    last = tiles.shape[1] - 1.001
    x, y = abs(s - 2 * np.floor(s / 2 + 0.5)) * last, abs(t - 2 * np.floor(t / 2 + 0.5)) * last
    u, v = int(x), int(y)
    top = tiles[tile, v, u, channel] * (u + 1 - x) + tiles[tile, v, u + 1, channel] * (x - u)
    bottom = tiles[tile, v + 1, u, channel] * (u + 1 - x) + tiles[tile, v + 1, u + 1, channel] * (x - u)
    return top * (v + 1 - y) + bottom * (y - v)


@inner_kernel
def _dot(a: Array, b: Array) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner_kernel
def _normalise(a: Array) -> None:
    scale = 1 / np.sqrt(_dot(a, a) + 1e-30)
    a[0], a[1], a[2] = a[0] * scale, a[1] * scale, a[2] * scale


@inner_kernel
def _across(rows: Array, corners: Array, first: int, out: Array) -> None:
    """The unit normal of the triangle whose corners are in three columns of the rows."""
    a, b, c = corners[0], corners[1], corners[2]
    for k in range(3):
        i, j = first + (k + 1) % 3, first + (k + 2) % 3
        out[k] = (rows[b, i] - rows[a, i]) * (rows[c, j] - rows[a, j])
        out[k] -= (rows[b, j] - rows[a, j]) * (rows[c, i] - rows[a, i])
    _normalise(out)


@inner_kernel
def _paint(
    m: np.void, tiles: Array, at: Array, facing: Array, size: Array, own: Array, albedo: Array, normal: Array
) -> None:
    """`at` and `facing` are the point and its face's normal in the part's unit cube."""
    a, b, c = abs(facing[0]) / size[0], abs(facing[1]) / size[1], 1.5 * abs(facing[2]) / size[2]
    axis = 0 if a > max(b, c) else 1 if b > c else 2
    side, i, j = 2 * axis + (facing[axis] > 0), (axis + 1) % 3, (axis + 2) % 3
    s, t = at[i] * min(0.2 + 4.5 * size[i], 1) + 0.5, at[j] * min(0.2 + 4.5 * size[j], 1) + 0.5
    tile, ink = m["inks"][side], m["ink"][side]
    inside = m["lining"][3] > 0 and (at[0] * facing[0] + at[1] * facing[1] < 0 or facing[2] > 0.9)
    if m["band"][1] > 0:
        s, t = np.arctan2(at[1], at[0]) / 4, (at[2] + 0.5 - m["band"][0]) / (m["band"][1] - m["band"][0])
        tile, ink, t = (
            m["inks"][0],
            ink * (0 < t < 1 and c < 3 * max(a, b) and not inside),
            t * min(0.2 + 4 * size[2], 1),
        )
    x, y = at[i] * size[i] / m["grain_size"], at[j] * size[j] / m["grain_size"]
    for k in range(3):
        tint = _dot(m["own"][k], own) if m["own"][k, 0] + m["own"][k, 1] + m["own"][k, 2] else m["tints"][side, k]
        for cut in range(3):
            if _dot(m["cuts"][cut], at) > m["cuts"][cut, 3]:
                tint = m["cut_tints"][cut, k]
        tint = m["lining"][k] if inside else tint
        if ink > 0:
            tint += ink * (_texel(tiles, tile, s, t, m["channels"][k]) - tint)
        if m["grain"] > 0.03:
            tint *= 1 + m["grain"] * (_texel(tiles, m["grain_tile"], x, y, k) / 128 - 1)
        if m["crinkle"] > 0:
            normal[k] += m["crinkle"] * (_texel(tiles, m["crinkle_tile"], x, y, k) / 128 - 1)
        albedo[k] = tint


@inner_kernel
def _surface(
    raster: Raster, layer: Layer, materials: Array, tiles: Array, eye: Array, room: Array, out: Surface
) -> None:
    """`room` is eight rows of three numbers to work in."""
    flat, facing, at, own, ray, normals = room[0], room[1], room[2], room[3], room[4], room[5:]
    face, weights, last = raster.face, raster.weights, -1
    for v in range(face.shape[0]):
        for u in range(face.shape[1]):
            f = face[v, u]
            if f < 0:
                continue
            corners, point, normal = layer.mesh.faces[f], out.point[v, u], out.normal[v, u]
            if f != last:
                last = f
                _across(layer.mesh.vertices, corners, 0, flat)
                _across(layer.attributes, corners, 3, facing)
                for c in range(3):
                    for k in range(3):
                        normals[c, k] = layer.attributes[corners[c], k]
                    _normalise(normals[c])
                    if _dot(normals[c], flat) < SMOOTH:
                        normals[c, 0], normals[c, 1], normals[c, 2] = flat[0], flat[1], flat[2]
            for k in range(3):
                at[k] = own[k] = 0
                for c in range(3):
                    point[k] += weights[v, u, c] * layer.mesh.vertices[corners[c], k]
                    normal[k] += weights[v, u, c] * normals[c, k]
                    at[k] += weights[v, u, c] * layer.attributes[corners[c], 3 + k]
                    own[k] += weights[v, u, c] * layer.attributes[corners[c], 6 + k]
                ray[k] = eye[k] - point[k]
            _normalise(ray)
            cosine = _dot(ray, flat)
            if cosine < 0:  # meshes are wound either way
                normal[0], normal[1], normal[2] = -normal[0], -normal[1], -normal[2]
            out.material[v, u], out.incidence[v, u] = layer.material[f], abs(cosine)
            _paint(materials[layer.material[f]], tiles, at, facing, layer.size[f], own, out.albedo[v, u], normal)
            _normalise(normal)


def surface_of(layer: Layer, materials: Array, tiles: Array, T_world_camera: Array, camera: Camera) -> Surface:
    raster = rasterise(layer.mesh, invert(T_world_camera), camera)
    point, normal, albedo = np.zeros((3, *raster.depth.shape, 3), np.float32)
    out = Surface(raster.depth, np.full_like(raster.face, -1), point, normal, np.zeros_like(raster.depth), albedo)
    _surface(raster, layer, materials, tiles, T_world_camera[:3, 3].copy(), np.zeros((8, 3)), out)
    return out


@kernel
def _unshadowed(surface: Surface, lamps: Lamps, softness: Array, jitter: Array) -> Array:
    """The share of each lamp that reaches every other pixel. `softness` is in the lamps' pixels."""
    shares, at = np.ones((*jitter.shape[:2], len(softness)), np.float32), np.zeros(3)
    for v in range(shares.shape[0]):
        for u in range(shares.shape[1]):
            for k in range(3):
                at[k] = surface.point[2 * v, 2 * u, k] + 0.004 * surface.normal[2 * v, 2 * u, k]
            for lamp in range(len(softness)):
                T = lamps.T_lamp_world[lamp]
                z = max(_dot(T[2], at) + T[2, 3], 0.1)
                x, y = (_dot(T[0], at) + T[0, 3]) / z * LAMP.fx, (_dot(T[1], at) + T[1, 3]) / z * LAMP.fx
                a, b = softness[lamp] * jitter[v, u, 0], softness[lamp] * jitter[v, u, 1]
                for _ in range(4):
                    a, b = -b, a
                    column, row = int(x + a + LAMP.cx + 0.5), int(y + b + LAMP.cy + 0.5)
                    if 0 <= column < LAMP.width and 0 <= row < LAMP.height:
                        blocked = 0 < lamps.depths[lamp, row, column] < z - 0.001 - 0.003 * (abs(a) + abs(b))
                        shares[v, u, lamp] -= 0.25 * blocked
    return shares


@kernel
def _lit(
    surface: Surface, materials: Array, sky: Array, eye: Array, towards: Array, powers: Array, shares: Array
) -> Array:
    """The last of the `powers` is the ambient light's. `sky` holds one tile, which shiny things reflect."""
    radiance, ray = np.zeros_like(surface.albedo), np.zeros(3)
    for v in range(radiance.shape[0]):
        for u in range(radiance.shape[1]):
            if surface.material[v, u] < 0:
                continue
            m, normal = materials[surface.material[v, u]], surface.normal[v, u]
            for k in range(3):
                ray[k] = eye[k] - surface.point[v, u, k]
            _normalise(ray)
            facing = _dot(ray, normal)
            for k in range(3):
                ray[k] = 2 * facing * normal[k] - ray[k]
            diffuse, shine = powers[-1] * (0.7 + 0.15 * normal[2] + 0.25 * facing), 0.0
            for lamp in range(len(towards)):
                light = powers[lamp] * shares[v, u, lamp]
                diffuse += light * max(_dot(normal, towards[lamp]), 0)
                lobe = max(1 - (1 - _dot(ray, towards[lamp])) * m["sharpness"] / 4, 0)
                shine += light * lobe**4 * (60 + 2 * m["sharpness"])
            diffuse = np.sqrt(max(diffuse, 0))  # pictures are gamma coded
            mirrored = _texel(sky, 0, ray[0], ray[1] + ray[2], 1) if m["gloss"] > 0.3 or m["metal"] > 0 else 0.0
            diffuse *= 1 + m["metal"] * (mirrored / 150 - 1)
            shine = m["gloss"] * (shine + mirrored * (0.04 + 0.4 * (1 - abs(facing)) ** 4))
            for k in range(3):
                radiance[v, u, k] = surface.albedo[v, u, k] * diffuse + shine
    return radiance


@kernel
def _reflected(radiance: Array, surface: Surface, mirror: Array, T_camera_world: Array, camera: Camera) -> Seen:
    """Reflections of what is itself in the picture, found by marching through the depth image."""
    result, beyond, at, ray = radiance.copy(), np.zeros_like(surface.depth), np.zeros(3), np.zeros(3)
    for v in range(camera.height):
        for u in range(camera.width):
            share = mirror[surface.material[v, u]]
            if surface.material[v, u] < 0 or share < 0.1:
                continue
            for k in range(3):
                at[k] = _dot(T_camera_world[k], surface.point[v, u]) + T_camera_world[k, 3]
                ray[k] = _dot(T_camera_world[k], surface.normal[v, u])
            twice, length = 2 * _dot(at, ray), np.sqrt(_dot(at, at))
            for k in range(3):
                ray[k] = (at[k] - twice * ray[k]) / length
            for step in range(1, 13):
                along = 0.012 * step
                z = max(at[2] + along * ray[2], 0.01)
                x = int((at[0] + along * ray[0]) / z * camera.fx + camera.cx + 0.5)
                y = int((at[1] + along * ray[1]) / z * camera.fy + camera.cy + 0.5)
                if 0 <= x < camera.width and 0 <= y < camera.height and 0.002 < z - surface.depth[y, x] < 0.04:
                    for k in range(3):
                        result[v, u, k] += share * (1 - step / 16) * (radiance[y, x, k] - radiance[v, u, k])
                    overshoot = (z - surface.depth[y, x]) / max(ray[2], 0.3)
                    beyond[v, u] = max(along - overshoot, 0) * at[2] / length * (share > MIRROR)
                    break
    return Seen(result, beyond)


def lit(
    rng: Generator, surface: Surface, materials: Array, sky: Array, lamps: Lamps, T_world_camera: Array, camera: Camera
) -> Seen:
    height, width = surface.depth.shape
    softness = np.exp(rng.uniform(-0.5, 2.3, len(lamps.depths)))
    shares = _unshadowed(surface, lamps, softness, rng.standard_normal((height // 2, width // 2, 2), np.float32))
    shares = cv2.resize(cv2.GaussianBlur(shares, (3, 3), 0), (width, height))
    powers = rng.dirichlet(np.full(len(softness), 0.7)) * 1.3
    powers = np.append(powers, np.exp(rng.uniform(np.log(0.06), 0)))
    towards, eye = -lamps.T_lamp_world[:, 2, :3], T_world_camera[:3, 3].copy()
    radiance = _lit(surface, materials, sky, eye, towards, powers / (0.6 * powers.sum() + 0.3), shares)
    depth = np.where(surface.depth > 0, surface.depth, np.float32(3)).clip(0, 3)
    fine, coarse = ((depth - cv2.blur(depth, (size, size))).clip(0, size / 500) / size for size in (5, 21))
    radiance *= (1 - (fine + coarse) * np.float32(rng.uniform(0, 90)))[..., None]
    return _reflected(radiance, surface, materials["mirror"].copy(), invert(T_world_camera), camera)
