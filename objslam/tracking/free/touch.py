"""What gels say about a free object: its surface is where they feel it, and it goes along with those that stick."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from objslam.core.contact import Contact
from objslam.core.gel_reading import GelReading
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply, invert, log, rigid, turn
from objslam.tracking.free.volume import Volume, misfit, probe
from objslam.tracking.free.window import Factor, Window, deviations

# A gel's pose errs by its `sigma`, partly always alike and partly from frame to frame. These are shares, for each axis.
MOUNT, JITTER, ARM = 0.7, 0.45, 0.2  # the last is the metres at which its error of rotation equals that of position
FELT_SIGMA, FELT_POINTS = 0.00025, 4.0  # of a point of a contact, and how many independent ones a contact is worth
ROLL, TWIST, MOST_ROLL = 0.3, 0.05, 0.35  # radians: a stuck fingertip rolls freely, but hardly twists
PATCH, LIFTED = 0.003, 0.0015  # the gel that rolling drags along; the gap from a contact at which a point has left it
SLIPPING, TORN, DISTRUST = 0.5, 4.0, 0.9  # a probability; deviations; how much of its distrust a gel keeps each frame
LASTING = 3  # readings


class Tie(NamedTuple):
    """A point of the gel that sticks to the object."""

    key: int  # of T_object_point
    place: Array  # in the gel's frame


@dataclass(eq=False)
class Gel:
    mount: int  # the key of the lasting error of its poses
    tie: Tie | None = None
    slips: deque[float] = field(default_factory=lambda: deque(maxlen=LASTING))  # of its latest readings
    distrust: float = 0.0  # how much its ties have torn of late


class Touch:
    """One gel's contact in one frame."""

    def __init__(self, gel: Gel, reading: GelReading, contact: Contact, T_then_now: Array) -> None:
        """`T_then_now` is how the object has moved between the gel's image and the frame."""
        self.gel, self.contact, self._T_then_now, self._T_world_sensor = (
            gel,
            contact,
            T_then_now,
            reading.T_world_sensor,
        )
        self.local = local = contact.moved(invert(reading.T_world_sensor))
        self.points = local.points
        self.normals = np.tile([0, 0, -1.0], (len(local.points), 1)) if local.normals is None else local.normals
        gel.slips.append(contact.slip)
        self._stuck = 1 - min(gel.slips)  # a rolling contact may look as if it slipped, but not for long
        if self._stuck < 1 - SLIPPING:
            gel.tie = None

    def links(self, pose: int) -> tuple[int | Array, ...]:
        """From the gel's frame to the object's."""
        return self._T_then_now, ~pose, self._T_world_sensor, self.gel.mount

    def is_on(self, volume: Volume, T_volume_gel: Array, slack: float) -> bool:
        """A finger may be touching something else."""
        found = probe(volume, apply(T_volume_gel, self.points), self.normals @ T_volume_gel[:3, :3].T)
        return bool(np.mean(np.abs(found.distances) < 3 * found.doubts + slack) > 0.5 and found.empty.mean() < 0.9)

    def surface(self, window: Window, volume: Volume, to_volume: int, pose: int, slack: float) -> Factor:
        chain, share = window.chain(~to_volume, *self.links(pose)), FELT_POINTS / len(self.points)
        across = float(np.hypot(FELT_SIGMA, slack + self.contact.sigma))
        cost = misfit(volume, chain.T, self.points, self.normals, 0.0, across, share)
        return chain.factor(cost.with_noise_floor(JITTER * self.contact.sigma + FELT_SIGMA / 2))

    def sticking(self, window: Window, pose: int, slack: float) -> Factor | None:
        if (tie := self.gel.tie) is None:
            return None
        point, lifted = self._point(tie.place)
        chain = window.chain(~tie.key, self._T_then_now, ~pose, self._T_world_sensor @ rigid(None, point))
        jitter, rolled = JITTER * self.contact.sigma, turn(chain.T)
        sideways = np.hypot(jitter, PATCH * rolled) * (1 + 3 * self.gel.distrust) / self._stuck + slack
        factor = chain.closed(np.array([ROLL, ROLL, TWIST, sideways, sideways, sideways + lifted]))
        return factor.scaled((1 + factor.residual @ factor.residual / TORN**2) ** -0.5)

    def retie(self, window: Window, pose: int) -> None:
        """After the frame's solve: let go of a tie that has torn or rolled far, and make one where there is none."""
        gel = self.gel
        gel.distrust *= DISTRUST
        if gel.tie is not None and (factor := self.sticking(window, pose, 0.0)) is not None:
            torn = np.linalg.norm(factor.residual) > 0.7 * TORN  # which is the robust size of TORN deviations
            rolled = log(window.chain(~gel.tie.key, *self.links(pose)).T)[:3]
            gel.distrust += torn
            if torn or np.linalg.norm(rolled) > MOST_ROLL or self._point(gel.tie.place)[1] > LIFTED:
                gel.tie = None
        if gel.tie is None and self._stuck >= 1 - SLIPPING:
            place = self.points[np.linalg.norm(self.points - self.points.mean(axis=0), axis=1).argmin()]
            T_object_point = self._T_then_now @ invert(window[pose]) @ self._T_world_sensor @ rigid(None, place)
            gel.tie = Tie(window.variable(T_object_point), place)
            window.add(*filter(None, [self.sticking(window, pose, 0.0)]))

    def _point(self, place: Array) -> tuple[Array, float]:
        """Where the gel at that place is now, as the object presses it in; and how far that is from the contact."""
        offsets = place[:2] - self.points[:, :2]
        gaps = np.linalg.norm(offsets, axis=1)
        nearest = gaps.argmin()
        rise = offsets[nearest] @ self.normals[nearest, :2] / max(-self.normals[nearest, 2], 0.5)
        return np.array([place[0], place[1], self.points[nearest, 2] + rise]), float(gaps[nearest]) / 2


def mounted(window: Window, sigma: float) -> Gel:
    return Gel(window.variable(np.eye(4), MOUNT * deviations(sigma / ARM, sigma)))
