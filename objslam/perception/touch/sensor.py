"""A tactile sensor: its file, and from an image to depth.

Its frame has the origin on the gel in the middle of the picture, x along the rows, y down the columns, and z outwards.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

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
from objslam.perception.layers import shipped
from objslam.perception.touch.depth_network import UNIT, Conditions, Relief, conditions_of, level_of, relief_of
from objslam.perception.touch.lighting import TERMS, Lighting, guessed_lighting, response_of
from objslam.perception.touch.one_sided import OneSided
from objslam.perception.touch.refinement import HIDDEN, PARTS
from objslam.perception.touch.shading import BLOCK, Background
from objslam.perception.touch.version_1 import OwnNetwork

FORMAT_VERSION = 2
MIN_DEPTH, MIN_AREA = 6e-5, 2e-7  # of a contact, in metres and square metres
QUIET = 3.0  # grey levels: if no patch of four by four has changed by more, the network is not asked
USUAL_LENGTH = 17.5  # millimetres along the picture, where nobody says
POINTS = 40
NO_SCALE = "was calibrated without presses, so its depth has no scale; calibrate it with four presses of a ball"


class Imprint(NamedTuple):
    depth: Array  # the gel's indentation in metres; all zero if nothing touches
    contact: Array  # where the gel lies on the object, and is not just drawn down beside it


class Stiffness(NamedTuple):
    """Newtons for each of `feeling.Strain`'s measures."""

    by_volume: float
    by_width: float
    by_shear: float | None


@dataclass(eq=False)
class TactileSensor:
    """Given only its background, it finds normals and contact, but its depth has no scale."""

    untouched: Array  # the background image
    px_per_mm: float = 0.0
    gel_radius: float | None = None  # of its dome, in metres; None if it is flat
    optics: Lighting | OwnNetwork | None = None
    stiffness: Stiffness | None = None
    refinement: Array | None = None
    background: Background = field(init=False)
    _conditioned: tuple[Background, Conditions, OneSided] | None = field(init=False, default=None, repr=False)

    def __post_init__(self) -> None:
        if self.untouched.ndim != 3 or self.untouched.shape[2] != 3 or self.untouched.dtype != np.uint8:
            raise InputError(f"a sensor's background has shape {self.untouched.shape}; give it as RGB bytes")
        self.background = Background(self.untouched)
        self.px_per_mm = self.px_per_mm or max(self.untouched.shape) / USUAL_LENGTH

    @property
    def pixel(self) -> float:
        return 0.001 / self.px_per_mm

    @property
    def has_scale(self) -> bool:
        return self.optics is not None

    def check(self, image: Array, name: object = "the image") -> Array:
        if image.shape != self.untouched.shape or image.dtype != np.uint8:
            (rows, columns), (height, width) = image.shape[:2], self.untouched.shape[:2]
            raise InputError(
                f"{name}: is {columns}x{rows}, but the sensor was calibrated with {width}x{height} RGB bytes; use one"
                " resolution and orientation"
            )
        return image

    def imprint(self, image: Array, change: Array | None = None) -> Imprint:
        """`change` spares the work of `background.change(image)`, if that is at hand."""
        size = self.check(image).shape[:2]
        if isinstance(self.optics, OwnNetwork):
            depth, contact = self.optics.read(
                image, self.background.image, MIN_DEPTH / self.pixel, MIN_AREA / self.pixel**2
            )
            return Imprint(depth * np.float32(self.pixel * contact.any()), contact)
        change = self.background.change(image) if change is None else change
        small_pixel, layers = self.pixel * max(size) / max(change.shape), shipped("touch_depth")
        if np.abs(layers.pooled(change, 4)).max() > QUIET:
            relief = self.relief(change)
            depth, touching = relief.depth * np.float32(small_pixel), relief.contact
            _, labels, stats, _ = cv2.connectedComponentsWithStats(
                ((touching > 0) & (depth > MIN_DEPTH)).view(np.uint8)
            )
            if (large := stats[:, cv2.CC_STAT_AREA] > MIN_AREA / small_pixel**2)[1:].any():
                large[0] = False
                contact = cv2.resize((255 * large.view(np.uint8)).take(labels), size[::-1]) > 127
                return Imprint(cv2.resize(np.maximum(depth, 0), size[::-1]), contact)
        return Imprint(np.zeros(size, np.float32), np.zeros(size, bool))

    def relief(self, change: Array) -> Relief:
        """The network's answer, at its own size."""
        layers, units, small = shipped("touch_depth"), change / UNIT, self.background.small
        if not isinstance(self.optics, Lighting):
            return relief_of(layers, conditions_of(layers, small, guessed_lighting(layers, units)), units)
        if self._conditioned is None or self._conditioned[0] is not self.background:
            blocks = small.shape[0] // BLOCK, small.shape[1] // BLOCK
            one_sided = OneSided(response_of(layers, self.optics, level_of(layers, small, blocks)), blocks, small.shape)
            self._conditioned = self.background, conditions_of(layers, small, self.optics), one_sided
        return relief_of(layers, self._conditioned[1], units, self.refinement, self._conditioned[2])

    def normals(self, imprint: Imprint) -> Array:
        """Of the gel at each pixel, in the sensor's frame. In the contact they are the object's outward ones."""
        return self.surface_at(imprint, *np.indices(imprint.depth.shape))[1]

    def surface_at(self, imprint: Imprint, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The gel's points and normals at those pixels, in the sensor's frame."""
        (height, width), depth, bend = imprint.depth.shape, imprint.depth, 1 / (self.gel_radius or np.inf)
        x, y = (columns - (width - 1) / 2) * self.pixel, (rows - (height - 1) / 2) * self.pixel
        reach = max(round(self.px_per_mm / 6), 1)
        left, right, up, down = (
            (at + step).clip(0, side - 1) for at, side in ((columns, width), (rows, height)) for step in (-reach, reach)
        )
        by_x = -bend * x - (depth[rows, right] - depth[rows, left]) / ((right - left) * self.pixel)
        by_y = -bend * y - (depth[down, columns] - depth[up, columns]) / ((down - up) * self.pixel)
        points = np.stack([x, y, dome(x, y, self.gel_radius) - depth[rows, columns]], axis=-1)
        return points, unit(np.stack([by_x, by_y, -np.ones_like(x)], axis=-1))

    def contact(
        self, imprint: Imprint, time: float, T_world_sensor: Array, sigma: float = DEFAULT_SIGMA, slip: float = 0.0
    ) -> Contact | None:
        """Points spread over the contact, with the object's outward normals."""
        if not self.has_scale:
            raise InputError(f"this sensor {NO_SCALE}")
        if not len(touching := np.flatnonzero(imprint.contact)):
            return None
        chosen = np.random.default_rng(0).choice(touching, min(POINTS, len(touching)), replace=False)
        points, normals = self.surface_at(imprint, *np.divmod(chosen, imprint.contact.shape[1]))
        return Contact(time, apply(T_world_sensor, points), normals @ T_world_sensor[:3, :3].T, sigma, slip=slip)

    def save(self, path: Path | str) -> None:
        facts: dict[str, Any] = {"format_version": FORMAT_VERSION, "px_per_mm": self.px_per_mm}
        facts["gel_radius"], arrays = self.gel_radius, {"untouched": self.untouched}
        if self.stiffness:
            facts["stiffness"] = self.stiffness._asdict()
        if isinstance(self.optics, OwnNetwork):
            facts["quiet"], arrays = self.optics.quiet, arrays | self.optics.weights
        elif self.optics:
            arrays |= self.optics._asdict() | ({} if self.refinement is None else {"refinement": self.refinement})
        arrays = {name: np.ascontiguousarray(each) for name, each in arrays.items()}
        replace_bytes(Path(path), save(arrays, {"sensor": json.dumps(facts)}))

    @classmethod
    def load(cls, path: Path | str) -> "TactileSensor":
        try:
            with safe_open(path, "np") as file:
                facts = json.loads(file.metadata()["sensor"])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if facts["format_version"] <= FORMAT_VERSION:
                return cls._of(facts, arrays)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a sensor file; name one from `objslam touch calibrate`") from error
        raise InputError(f"{path}: was written by a newer objslam; upgrade this one")

    @classmethod
    def _of(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> "TactileSensor":
        untouched = arrays.pop("untouched")
        if not facts["px_per_mm"] > 0 or not all(np.isfinite(each).all() for each in arrays.values()):
            raise ValueError("its numbers are broken")
        stiffness = Stiffness(**facts["stiffness"]) if "stiffness" in facts else None
        if "quiet" in facts:
            return cls(
                untouched, facts["px_per_mm"], facts["gel_radius"], OwnNetwork(arrays, facts["quiet"]), stiffness
            )
        if (refinement := arrays.pop("refinement", None)) is not None and refinement.shape != (HIDDEN, PARTS):
            raise ValueError("its refinement is broken")
        optics = Lighting(**arrays) if arrays else None
        if optics and [each.shape for each in optics] != [(TERMS, TERMS), (TERMS, 6), (6,)]:
            raise ValueError("its lighting is broken")
        return cls(untouched, facts["px_per_mm"], facts["gel_radius"], optics, stiffness, refinement)


def sensor_grid(size: tuple[int, ...], pixel: float) -> tuple[Array, Array]:
    """Each pixel's x and y in the sensor's frame."""
    rows, columns = np.indices(size[:2], np.float32)
    return (columns - (size[1] - 1) / 2) * pixel, (rows - (size[0] - 1) / 2) * pixel


def dome(x: Array, y: Array, radius: float | None) -> Array:
    """The z of the gel at rest."""
    return -(x * x + y * y) / (2 * (radius or np.inf))
