"""A tactile sensor: a domed gel that takes an object's shape, under three coloured lamps."""

from collections.abc import Iterator

import cv2
import numpy as np
import trimesh

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh, unit
from objslam.geometry.planes import frame_on
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import about_z, apply, exp, invert, rigid
from objslam.lab.simulation.sensor import blotches
from objslam.perception.touch.sensor import Imprint, dome, sensor_grid

SIZE, MARGIN = (320, 240), 48
FAR_BACK = 2.0  # a camera this far behind the gel is as good as orthographic
REACH = 0.006  # of the surface that counts, before and behind the gel
SPREADS = (0.9, 0.6, 0.35, 0.2, 0.1)  # millimetres


class Gel:
    """Each seed is another sensor, with its own scale, dome, stiffness, lamps and blemishes."""

    def __init__(self, seed: int, markers: bool = False) -> None:
        self._rng = rng = np.random.default_rng([11, seed])
        self.px_per_mm, self.radius, self._softness = (
            rng.uniform(17, 19.6),
            rng.uniform(0.025, 0.04),
            rng.uniform(0.7, 1.3),
        )
        self._pixel = 0.001 / self.px_per_mm
        self._x, self._y = sensor_grid(tuple(side + 2 * MARGIN for side in SIZE), self._pixel)
        self._rest = dome(self._x, self._y, self.radius)
        angles = rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3 + rng.normal(0, 0.2, 3)
        self._lamps = np.column_stack([np.cos(angles), np.sin(angles), -rng.uniform(0.55, 0.9, 3)]) * rng.uniform(
            0.016, 0.022
        )
        self._colours = (np.eye(3) + rng.uniform(0, 0.2, (3, 3))) * rng.uniform(130, 190, (3, 1))
        self._gloss, self._gamma, self._ambient = rng.uniform(0, 0.3), rng.uniform(0.75, 1.1), rng.uniform(15, 40, 3)
        self._paint = 1 + 0.015 * blotches(rng, SIZE, 6) + 0.04 * blotches(rng, SIZE, 90)
        self._dots = np.ones(SIZE, np.float32)
        if markers:
            spacing, places = self.px_per_mm * (1.1 + 0.15 * (seed % 7)), np.indices(SIZE)
            off_centre = np.linalg.norm(places % spacing - spacing / 2, axis=0)
            self._dots -= 0.7 * (0.16 * spacing - off_centre).clip(0, 1)

    def _penetration(self, mesh: Mesh, T_world_sensor: Array) -> Array:
        vertices = apply(invert(T_world_sensor), mesh.vertices)
        corners, half = vertices[mesh.faces], np.array([self._x.max(), self._y.max(), REACH])
        near = ((corners.max(axis=1) > -half) & (corners.min(axis=1) < half)).all(axis=1)
        (rows, columns), focal = self._x.shape, FAR_BACK / self._pixel
        camera = Camera(focal, focal, (columns - 1) / 2, (rows - 1) / 2, columns, rows)
        depth = rasterise(Mesh(vertices, mesh.faces[near]), rigid(None, (0, 0, FAR_BACK)), camera).depth
        return np.where(depth > 0, self._rest - (depth - FAR_BACK), -1).astype(np.float32)

    def aim(self, mesh: Mesh, point: Array, normal: Array, depth: float) -> Array:
        """`T_world_sensor` of a press along the normal, as far as it takes to sink in by `depth`."""
        T = frame_on(np.append(-normal, normal @ point), point) @ about_z(self._rng.uniform(0, 2 * np.pi))
        return self._sunk(mesh, T, depth)

    def _sunk(self, mesh: Mesh, T_world_sensor: Array, depth: float) -> Array:
        for _ in range(20):  # backing off may bring more of the object within reach
            step = np.clip(depth - self._penetration(mesh, T_world_sensor).max(), -REACH, REACH)
            T_world_sensor = T_world_sensor @ rigid(None, (0, 0, step))
            if abs(step) < 2e-5:
                break
        return T_world_sensor

    def imprint(self, mesh: Mesh, T_world_sensor: Array) -> Imprint:
        """The truth. The gel lies on what pushes it, and is drawn down around that."""
        pushed = np.maximum(self._penetration(mesh, T_world_sensor), 0)
        depth = pushed
        for spread in SPREADS:
            depth = np.maximum(cv2.GaussianBlur(depth, (0, 0), spread * self._softness * self.px_per_mm), pushed)
        inner = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
        return Imprint(cv2.GaussianBlur(depth, (0, 0), 1.5)[inner], ((depth - pushed < 1e-5) & (pushed > 1e-5))[inner])

    def photograph(self, depth: Array | float = 0.0, brightness: float = 1.0, shear: Array | None = None) -> Array:
        """`shear` is how far each pixel of the gel is dragged along x and y."""
        inner = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
        z = self._rest[inner] - depth
        (by_y, by_x), points = np.gradient(z, self._pixel), np.dstack([self._x[inner], self._y[inner], z])
        normals, light = unit(np.dstack([by_x, by_y, -np.ones_like(z)])), np.zeros((*SIZE, 3))
        for lamp, colour in zip(self._lamps, self._colours, strict=True):
            way = lamp - points
            distance = np.linalg.norm(way, axis=2)
            lit = np.maximum(np.einsum("vuk,vuk->vu", normals, way) / distance, 0)
            light += ((lit + self._gloss * lit**8) * np.linalg.norm(lamp) / distance)[..., None] * colour
        paint = self._paint * self._dots
        if shear is not None:
            sources = (np.indices(SIZE)[::-1].transpose(1, 2, 0) - shear / self._pixel).astype(np.float32)
            paint = cv2.remap(paint, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT).clip(0)
        image = 255 * ((light + self._ambient) * paint[..., None] / 255) ** self._gamma * brightness
        return (
            (cv2.GaussianBlur(image, (0, 0), 0.8) + self._rng.normal(0, 1.8, image.shape)).clip(0, 255).astype(np.uint8)
        )

    def press(self, mesh: Mesh, T_world_sensor: Array) -> Array:
        return self.photograph(self.imprint(mesh, T_world_sensor).depth, self._rng.normal(1, 0.015))

    def slide(self, mesh: Mesh, T_world_sensor: Array, length: float, steps: int) -> Iterator[tuple[Array, Array]]:
        """Poses and images along the sensor's x, at a steady depth."""
        depth = self._penetration(mesh, T_world_sensor).max()
        for _ in range(steps):
            yield T_world_sensor, self.press(mesh, T_world_sensor)
            T_world_sensor = self._sunk(mesh, T_world_sensor @ rigid(None, (length / steps, 0, 0)), depth)

    def wander(self, mesh: Mesh, T_world_sensor: Array, stride: float, steps: int) -> Iterator[Array]:
        """Poses of a finger that slides on at a steady depth, turning to face the surface, and a little aside."""
        depth, bend = self._penetration(mesh, T_world_sensor).max(), 0.0
        for _ in range(steps):
            yield T_world_sensor
            pushed = np.maximum(self._penetration(mesh, T_world_sensor), 0)
            x, y = ((pushed * each).sum() / pushed.sum() for each in (self._x, self._y))
            # It rolls towards a contact that is off its middle, and holds back until it has.
            bend, ahead = 0.9 * bend + self._rng.normal(0, 8 * stride), stride * max(1 + x / 0.005, 0.1)
            lean = np.array([-y, x]) * min(0.7 / self.radius, 0.2 / max(np.hypot(x, y), 1e-9))
            step = exp(np.array([*lean, bend, 0, 0, 0]))
            about = rigid(None, (x, y, 0)) @ step @ rigid(None, (min(ahead, stride) - x, -y, 0))
            T_world_sensor = self._sunk(mesh, T_world_sensor @ about, depth)

    def drag(
        self, mesh: Mesh, T_world_sensor: Array, shifts: Array, grip: float
    ) -> Iterator[tuple[Array, Array, bool]]:
        """The object is shifted along the sensor's x and y, and takes the gel with it until that is `grip` from rest.

        For each shift: the image, the contact's shear, and whether the object slid to get there.
        """
        held, before = np.zeros(2), np.zeros(2)
        for shift in shifts:
            wanted, before = held + shift - before, shift
            held = wanted * min(1.0, grip / max(float(np.linalg.norm(wanted)), 1e-12))
            truth = self.imprint(mesh, T_world_sensor @ rigid(None, (-shift[0], -shift[1], 0)))
            away = cv2.distanceTransform((~truth.contact).view(np.uint8), cv2.DIST_L2, 5) / self.px_per_mm
            follows = cv2.GaussianBlur(np.exp(-away / (2.5 * self._softness)), (0, 0), 4)[..., None]
            image = self.photograph(truth.depth, self._rng.normal(1, 0.005), follows * held)
            yield image, held, bool(np.linalg.norm(wanted - held) > 1e-6)

    def ball_presses(self, diameter: float, count: int) -> list[Array]:
        """As a hand makes them: anywhere, and more or less deep."""
        sphere, images = trimesh.creation.icosphere(5, diameter / 2), []
        for x, y in self._rng.uniform(-0.42, 0.42, (count, 2)) * SIZE[::-1] * self._pixel:
            z = dome(x, y, self.radius) + diameter * (0.5 - self._rng.uniform(0.07, 0.2))
            images.append(
                self.press(Mesh(sphere.vertices + np.array([x, y, z]), np.array(sphere.faces, np.int32)), np.eye(4))
            )
        return images
