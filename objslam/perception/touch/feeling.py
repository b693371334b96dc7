"""Force, shear and slip, frame by frame."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.perception.layers import shipped
from objslam.perception.touch.sensor import NO_SCALE, Imprint, Stiffness, TactileSensor
from objslam.perception.touch.shading import BLOCK
from objslam.perception.touch.slip_network import GAP, Drag, Look, cues_of, drag_of, look_of, scale_of

WANDER = 0.1  # pixels that the summed steps of the shear may stray by in a frame
FEWEST_LOADS = 3
LASTING, SURE = 3, 0.75  # frames of slip, and its probability, at which a grasp has failed
KEPT = 0.75  # the share of its relief below which it has failed too


class Strain(NamedTuple):
    """What a load is in proportion to. A thin gel's goes with `volume`, and a thick one's with `width`."""

    volume: float  # pushed in under the contact
    width: float  # the volume over the contact's width
    shear: Array  # (2,): the drag times the contact's area


class Feeling(NamedTuple):
    """The fields have a cell for about each millimetre of the picture, and are zero where nothing touches."""

    imprint: Imprint
    normal: Array  # (rows, columns): how far the gel is pushed in, in metres
    shear: Array  # (rows, columns, 2): how far it is dragged along the sensor's x and y
    drag: Array  # (2,): the contact's mean of that
    slip: float  # the probability that the object slid over the gel in the last three frames
    strain: Strain
    force: Array | None  # on the gel, in newtons and in the sensor's frame; None without a calibration with loads


class Feeler:
    """It remembers the last frames of one sensor, so give it each in turn."""

    def __init__(self, sensor: TactileSensor) -> None:
        self.sensor, self._layers = sensor, shipped("touch_slip")
        self._looks: deque[Look] = deque(maxlen=GAP + 1)
        self._resting: tuple[Array, Array, Look] | None = None
        self._shear: tuple[Array, Array] | None = None  # and its variance

    def drag(self, change: Array) -> Drag:
        """Of the next frame, from `Background.change`."""
        if self._resting is None or self._resting[0] is not self.sensor.background.small:
            small = self.sensor.background.small
            scale = scale_of(self._layers, small)
            self._resting = small, scale, look_of(self._layers, small, small, scale)
        small, scale, resting = self._resting
        self._looks.append(look_of(self._layers, small + change, small, scale))
        return drag_of(self._layers, cues_of(self._layers, self._looks[0], self._looks[-1], resting))

    def _followed(self, drag: Drag) -> Array:
        """Markers show the shear outright. Without them it is mostly the sum of the gel's steps."""
        noise = np.exp(2 * drag.doubt.clip(-3, 3))
        if self._shear is None:
            self._shear = drag.shear, noise
        else:
            expected, variance = self._shear[0] + drag.moved / (len(self._looks) - 1), self._shear[1] + WANDER**2
            trust = variance / (variance + GAP * noise)
            self._shear = expected + trust * (drag.shear - expected), (1 - trust) * variance
        return self._shear[0]

    def feel(self, image: Array) -> Feeling:
        change = self.sensor.background.change(self.sensor.check(image))
        imprint, size = self.sensor.imprint(image, change), (change.shape[1] // BLOCK, change.shape[0] // BLOCK)
        covered = cv2.resize(255 * imprint.contact.view(np.uint8), size, interpolation=cv2.INTER_AREA) / 255
        normal = covered * cv2.resize(imprint.depth, size)
        shear, slip = np.zeros((*normal.shape, 2)), 0.0
        if covered.any():
            drag = self.drag(change)
            shear = covered[..., None] * self._followed(drag) * self.sensor.pixel * max(image.shape) / max(change.shape)
            slip = float(expit(drag.slip)) if len(self._looks) > 1 else 0.0
        else:
            self._looks.clear()
            self._shear = None
        cell, cells = self.sensor.pixel**2 * imprint.depth.size / normal.size, max(covered.sum(), 1e-9)
        volume, dragged = float(normal.sum()) * cell, shear.sum(axis=(0, 1))
        strain = Strain(volume, volume / np.sqrt(cells * cell), dragged * cell)
        return Feeling(imprint, normal, shear, dragged / cells, slip, strain, _force(self.sensor.stiffness, strain))


def _force(stiffness: Stiffness | None, strain: Strain) -> Array | None:
    if stiffness is None:
        return None
    sideways = np.full(2, np.nan) if stiffness.by_shear is None else stiffness.by_shear * strain.shear
    return np.append(sideways, -stiffness.by_volume * strain.volume - stiffness.by_width * strain.width)


class Load(NamedTuple):
    name: str
    image: Array
    normal: float  # in newtons
    shear: float | None = None


def with_loads(sensor: TactileSensor, loads: Sequence[Load]) -> tuple[TactileSensor, float]:
    """The sensor with its stiffness, and the mean error in newtons of the normal loads that this leaves."""
    if not sensor.has_scale:
        raise InputError(f"this sensor {NO_SCALE}")
    strains = [Feeler(sensor).feel(sensor.check(load.image, load.name)).strain for load in loads]
    for load, strain in zip(loads, strains, strict=True):
        if load.normal < 0 or (load.normal > 0) != (strain.volume > 0):
            shown = "shows a contact" if strain.volume else "shows no contact"
            raise InputError(f"{load.name}: {shown}, but its load is {load.normal:g} N; correct it, or leave it out")
    measures, newtons = np.array([each[:2] for each in strains]), np.array([load.normal for load in loads])
    if len(set(newtons[newtons > 0])) < FEWEST_LOADS:
        raise InputError(f"a stiffness needs {FEWEST_LOADS} different loads; add some")
    by_volume, by_width = nnls(measures / measures.max(axis=0), newtons)[0] / measures.max(axis=0)
    pairs = [(np.linalg.norm(x.shear), abs(load.shear)) for load, x in zip(loads, strains, strict=True) if load.shear]
    sheared, pulls = np.sum(pairs, axis=0) if pairs else (0, 0)
    stiffness = Stiffness(float(by_volume), float(by_width), float(pulls / sheared) if sheared else None)
    return replace(sensor, stiffness=stiffness), float(np.abs(measures @ stiffness[:2] - newtons).mean())


def _relief(picture: Array) -> float:
    """How strong its hues are. Markers have none."""
    blocks = cv2.resize(picture, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return float((blocks - blocks.mean(axis=2, keepdims=True)).std())


def slipped(sensor: TactileSensor, frames: Iterable[Array], untouched: bool = True) -> bool:
    """Whether a held object slides for several frames in a row, or is leaving the gel.

    Unless the sensor's background is `untouched`, whatever is broad in a picture is taken for the lamps' doing.
    """
    feeler, slips, reliefs, touched = Feeler(sensor), [], [], not untouched
    for image in frames:
        change = sensor.background.change(image)
        touched = touched or bool(sensor.imprint(image, change).contact.any())
        slips.append(float(expit(feeler.drag(change).slip)))
        picture = sensor.background.small + change
        reliefs.append(_relief(change if untouched else picture - cv2.GaussianBlur(picture, (0, 0), 14)))
    slides = any(min(slips[k - LASTING : k]) > SURE for k in range(LASTING, len(slips) + 1))
    return touched and (slides or reliefs[-1] < KEPT * max(reliefs))
