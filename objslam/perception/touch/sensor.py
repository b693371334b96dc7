"""A calibrated sensor: its file, and from an image to depth.

Its frame has the origin on the gel in the middle of the picture, x along the rows, y down the columns, and z outwards.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from objslam.core.contact import DEFAULT_SIGMA, Contact
from objslam.core.files import replace_bytes
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply
from objslam.perception.touch.shading import Background, integrate, levelled, strength
from objslam.perception.touch.slopes import slopes_of

FORMAT_VERSION = 1
MIN_DEPTH, MIN_AREA = 6e-5, 2e-7  # of a contact, in metres and square metres
CONTACT_SHARE = 0.5  # of its greatest depth: an elastic gel leaves a ball at about half
POINTS = 40


class Imprint(NamedTuple):
    depth: Array  # the gel's indentation in metres; all zero if nothing touches
    contact: Array  # where the gel lies on the object, and is not just drawn down beside it


@dataclass(eq=False)
class TactileSensor:
    weights: dict[str, Array]
    untouched: Array  # the background image
    px_per_mm: float
    quiet: float  # the strength of change that noise stays under
    gel_radius: float | None = None  # of its dome, in metres; None if it is flat
    background: Background = field(init=False)

    def __post_init__(self) -> None:
        self.background = Background(self.untouched)

    @property
    def pixel(self) -> float:
        return 0.001 / self.px_per_mm

    def check(self, image: Array, name: object = "the image") -> Array:
        if image.shape != self.untouched.shape or image.dtype != np.uint8:
            (rows, columns), (height, width) = image.shape[:2], self.untouched.shape[:2]
            raise InputError(
                f"{name}: is {columns}x{rows}, but the sensor was calibrated with {width}x{height} RGB bytes; use one"
                " resolution and orientation"
            )
        return image

    def imprint(self, image: Array) -> Imprint:
        change = self.background.change(self.check(image))
        size, nothing = strength(change, 3.0), np.zeros(image.shape[:2], np.float32)
        if np.count_nonzero(size > 2 * self.quiet) < MIN_AREA / self.pixel**2:
            return Imprint(nothing, nothing > 0)
        active = cv2.dilate((size > self.quiet).view(np.uint8), np.ones((15, 15), np.uint8))
        weights, biases = (tuple(self.weights[f"{n}.{kind}"] for n in (0, 2, 4)) for kind in ("weight", "bias"))
        slopes = slopes_of(change, active, weights, biases)
        depth = np.maximum(levelled(integrate(*slopes), active) * self.pixel, 0).astype(np.float32)
        contact = self._contact(depth)
        return Imprint(depth if contact.any() else nothing, contact)

    def _contact(self, depth: Array) -> Array:
        contact, deep = np.zeros(depth.shape, bool), depth > max(MIN_DEPTH, 0.2 * depth.max())
        count, labels = cv2.connectedComponents(deep.view(np.uint8))
        for label in range(1, count):
            if np.count_nonzero(own := labels == label) > MIN_AREA / self.pixel**2:
                contact |= own & (depth > CONTACT_SHARE * cv2.minMaxLoc(depth, own.view(np.uint8))[1])
        return contact

    def contact(
        self, imprint: Imprint, time: float, T_world_sensor: Array, sigma: float = DEFAULT_SIGMA
    ) -> Contact | None:
        """Points spread over the contact, with the object's outward normals."""
        rows, columns = np.nonzero(imprint.contact)
        if not len(rows):
            return None
        chosen = np.random.default_rng(0).permutation(len(rows))[:POINTS]
        x, y = sensor_grid(imprint.depth.shape, self.pixel)
        z = cv2.GaussianBlur(dome(x, y, self.gel_radius) - imprint.depth, (0, 0), 2)
        (by_y, by_x), at = np.gradient(z, self.pixel), (rows[chosen], columns[chosen])
        normals = unit(np.column_stack([by_x[at], by_y[at], -np.ones(len(chosen))])) @ T_world_sensor[:3, :3].T
        return Contact(time, apply(T_world_sensor, np.column_stack([x[at], y[at], z[at]])), normals, sigma)

    def save(self, path: Path | str) -> None:
        facts = {
            "format_version": FORMAT_VERSION,
            "px_per_mm": self.px_per_mm,
            "quiet": self.quiet,
            "gel_radius": self.gel_radius,
        }
        arrays = {name: np.ascontiguousarray(x) for name, x in (self.weights | {"untouched": self.untouched}).items()}
        replace_bytes(Path(path), save(arrays, {"sensor": json.dumps(facts)}))

    @classmethod
    def load(cls, path: Path | str) -> "TactileSensor":
        try:
            with safe_open(path, "np") as file:
                facts = json.loads(file.metadata()["sensor"])
                if facts.pop("format_version") > FORMAT_VERSION:
                    raise InputError(f"{path}: was written by a newer objslam; upgrade this one")
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return cls(weights, weights.pop("untouched"), **facts)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a sensor file; name one from `objslam touch calibrate`") from error


def sensor_grid(size: tuple[int, ...], pixel: float) -> tuple[Array, Array]:
    """Each pixel's x and y in the sensor's frame."""
    rows, columns = np.indices(size[:2], np.float32)
    return (columns - (size[1] - 1) / 2) * pixel, (rows - (size[0] - 1) / 2) * pixel


def dome(x: Array, y: Array, radius: float | None) -> Array:
    """The z of the gel at rest."""
    return -(x * x + y * y) / (2 * (radius or np.inf))
