"""An object's pose from touch alone and from no first guess, after MidasTouch.

Each hypothesis is a pose, fitted to the whole trail since the object last gave way under it. New ones keep coming from
the codebook, so a wrong leader is never safe, and from the leaders, by supposing that the object has just moved.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from objslam.core.contact import DEFAULT_SIGMA
from objslam.errors import InputError
from objslam.geometry.alignment import align_many
from objslam.geometry.arrays import Array
from objslam.geometry.field import nearest, values
from objslam.geometry.transforms import apply, exp, rigid
from objslam.perception.pose.model import Model
from objslam.perception.touch.codebook import Codebook, Patch, patch_of
from objslam.perception.touch.sensor import NO_SCALE, Imprint, TactileSensor
from objslam.tracking.trail import FREE, TOUCHING, WORTH, fit, rough_costs

STRIDE, STOPS = 0.0025, 200  # between the trail's stops, and how many are remembered
RESTING = 15  # frames after which a finger that stays makes a stop all the same
DRAWN, SIFTED, TRIED, KEPT = 5000, 150, 10, 40  # poses in a round of the search, stage by stage
SAME = 0.004  # poses nearer than this are one hypothesis, and a pose known to this is settled
HOPELESS = 40.0  # nats behind the leader
GIVING_WAY = 9.0  # nats: that the object moves at a given stop
FINDING = 0.25  # the chance that a round of the search finds the true pose, if it is missing
NUDGE = np.array([0.12, 0.12, 0.12, 0.008, 0.008, 0.008])  # the usual turn and shift when it gives way
ANYWHERE = np.full(6, 1e3)
EXPLAINED = 0.5 * WORTH * TOUCHING  # a stop's cost when its points are a sigma off
UNDER_WAY = 1.5 * EXPLAINED  # the cost of a stop during a move
RECENT = 3  # stops by which two moves must differ to be two


class Hypothesis(NamedTuple):
    weight: float
    T_world_object: Array
    error: float  # how far its own fit leaves the surface in doubt, in metres


class Location(NamedTuple):
    T_world_object: Array  # the hypothesis that is nearest to the others by their weights
    hypotheses: list[Hypothesis]  # the heaviest first. What their weights lack of 1 is for a pose not found yet
    error: float  # the distance to expect between this pose's surface and the true one

    @property
    def settled(self) -> bool:
        return self.error < SAME / 2


@dataclass
class _Guess:
    T: Array  # `T_object_world`, with the model's origin
    since: int = 0  # the stop from which the object has been at this pose
    debt: float = 0.0  # the cost of the stops before those that it is fitted to, and of the object's moves
    T_before: Array | None = None
    cost: float = np.inf
    costs: Array = field(default_factory=lambda: np.empty(0))  # of each stop
    covariance: Array = field(default_factory=lambda: np.empty(0))


def _first_apart(apart: Array, allowed: Array, most: int) -> Iterator[int]:
    for _ in range(most):
        if allowed.any():
            yield (index := int(allowed.argmax()))
            allowed = allowed & apart[index]


class Locator:
    """Give it each frame of each finger, in the order of time. `sigma` is the mesh's own error."""

    def __init__(self, model: Model, sigma: float = 0.0) -> None:
        self._model, self._codebook, self._sigma = model, Codebook(model.field), sigma
        self._rng, self._probes = np.random.default_rng(0), model.points[:48]
        self._stops, self._patches, self._dropped = np.empty((0, TOUCHING + FREE, 7)), list[Patch](), 0
        self._last: dict[TactileSensor, tuple[Array, int]] = {}
        self._guesses, self._rounds, self._unrivalled = list[_Guess](), 0, 0
        self._cell = SAME * np.repeat([2.5 / model.diameter, 1], 3)
        normals = nearest(model.field, model.points).normal
        rows = np.hstack([np.cross(model.points, normals), normals])
        self._sway = rows.T @ rows / len(rows)  # how much a twist moves the surface
        self.location: Location | None = None

    def add(
        self, sensor: TactileSensor, imprint: Imprint, T_world_sensor: Array, sigma: float = DEFAULT_SIGMA
    ) -> Location | None:
        """None until something has been touched. `sigma` is the error of the sensor's pose."""
        if not sensor.has_scale:
            raise InputError(f"this sensor {NO_SCALE}")
        if len(pixels := 4 * np.argwhere(imprint.contact[::4, ::4])) < TOUCHING:
            return self.location
        place = apply(T_world_sensor, np.array([[0, 0, 0], [0.008, 0, 0], [0, 0.008, 0]]))
        last, waited = self._last.get(sensor, (place, RESTING))
        if waited < RESTING and np.linalg.norm(place - last, axis=1).max() < STRIDE:
            self._last[sensor] = last, waited + 1
            if self.location and self.location.settled:
                return self.location
        else:
            self._last[sensor] = place, 0
            self._stop(sensor, imprint, T_world_sensor, pixels, float(np.hypot(sigma, self._sigma)))
            self._guesses = [self._fitted(each, 1) for each in self._guesses]
            self._guesses = self._best([*self._guesses, *self._moves()]) if self._guesses else []
        self._guesses = self._best([*self._guesses, *self._searched()])
        self.location = self._located()
        return self.location

    def _stop(self, sensor: TactileSensor, imprint: Imprint, T: Array, pixels: Array, sigma: float) -> None:
        pixels = self._rng.permutation(pixels)[:200]
        chosen, gaps = [], 1 + np.linalg.norm(pixels - pixels.mean(axis=0), axis=1)
        for _ in range(TOUCHING):  # spread out, but seldom on the very rim
            chosen.append(index := np.argsort(gaps)[int(0.85 * len(gaps))])
            gaps = np.minimum(gaps, np.linalg.norm(pixels - pixels[index], axis=1))
        anywhere = self._rng.integers(imprint.depth.shape, size=(20, 2))
        beside = anywhere[np.argsort(imprint.contact[tuple(anywhere.T)], kind="stable")[:FREE]]
        points, normals = sensor.surface_at(imprint, *np.vstack([pixels[chosen], beside]).T)
        stop = np.column_stack([apply(T, points), normals @ T[:3, :3].T, np.full(len(points), sigma)])
        self._stops = np.concatenate([self._stops, stop[None]])
        self._patches.append(patch_of(sensor, imprint, T, pixels))
        if len(self._stops) > STOPS:
            for guess in self._guesses:
                if guess.since <= self._dropped:
                    guess.debt += guess.costs[0]
            self._stops, self._patches, self._dropped = self._stops[1:], self._patches[1:], self._dropped + 1

    def _first(self, guess: _Guess) -> int:
        return max(guess.since - self._dropped, 0)

    def _fitted(self, guess: _Guess, *slacks: float) -> _Guess:
        T_before, spread = (guess.T, ANYWHERE) if guess.T_before is None else (guess.T_before, NUDGE)
        stops, shape = self._stops[self._first(guess) :], self._model.field
        T, costs, covariance, own = fit(shape, guess.T, stops, np.array(slacks, float), T_before, spread, self._cell)
        return _Guess(T, guess.since, guess.debt, guess.T_before, guess.debt + costs.sum() + own, costs, covariance)

    def _moves(self) -> Iterator[_Guess]:
        """What if the object gave way where a leader begins to fail, or was still on its way where one begins?"""
        ranked, now = sorted(self._guesses, key=lambda each: each.cost), self._dropped + len(self._stops)
        for guess in ranked[:3]:
            excess = np.cumsum(guess.costs[:0:-1] - max(EXPLAINED / 2, 2 * np.median(guess.costs)))
            if len(excess) and excess.max() > EXPLAINED:
                failing = int(excess.argmax()) + 1
                debt = guess.cost - guess.costs[-failing:].sum() + GIVING_WAY
                for still in {min(2, failing), (failing + 1) // 2}:
                    moved = _Guess(guess.T, now - still, debt + (failing - still) * UNDER_WAY, guess.T)
                    yield self._fitted(moved, 8, 4, 2, 1, 1)
        for guess in [each for each in ranked if self._first(each)][:5]:
            if len(excess := np.cumsum(guess.costs[:-2] - UNDER_WAY)) and excess.max() > 0:
                later = int(excess.argmax()) + 1
                yield self._fitted(
                    replace(guess, since=guess.since + later, debt=guess.debt + later * UNDER_WAY), 2, 1, 1
                )

    def _searched(self) -> Iterator[_Guess]:
        """New poses for the whole trail, or by turns for its part since a leader's last move."""
        self._rounds += 1
        moved = [each for each in self._guesses if self._first(each)]
        unmoved = _Guess(np.eye(4), debt=min((x.debt for x in self._guesses if not self._first(x)), default=0.0))
        whole = not self._dropped or any(not self._first(each) for each in self._guesses)
        leads = bool(moved) and moved[0] is self._guesses[0]
        like = moved[0] if moved and (not whole or bool(self._rounds % 3) == leads) else unmoved
        first, shape = self._first(like), self._model.field
        patch = self._patches[self._rng.integers(first, len(self._patches))]
        felt = self._stops[first:, :TOUCHING].reshape(-1, 7)
        some = felt[np.linspace(0, len(felt) - 1, 40).astype(int)]
        points, normals, sigma = some[:, :3].copy(), some[:, 3:6], float(some[:, 6].mean())
        # A proposal is a little off, and the more so the farther from its patch.
        slack = 2 * sigma + 0.08 * np.linalg.norm(points - patch.T_world_patch[:3, 3], axis=1)
        poses = self._codebook.proposals(patch, DRAWN, self._rng)
        for step, count in ((7, 6 * SIFTED), (2, SIFTED)):
            poses = poses[np.argsort(rough_costs(shape, poses, points[::step].copy(), slack[::step].copy()))[:count]]
        poses = np.concatenate([poses, *self._variations(like)])
        poses, costs = align_many(shape, poses, points[::2], normals[::2], np.array([4, 2, 1]) * (0.001 + sigma))
        poses = poses[np.argsort(costs)[: 3 * TRIED]]
        poses, costs = align_many(shape, poses, points, normals, np.array([3, 2, 2]) * sigma)
        known = [each.T for each in self._guesses if self._first(each) == first]
        poses = poses[np.argsort(costs)]
        new = (self._gaps(poses, np.array(known)) > SAME).all(axis=1) if known else np.ones(len(poses), bool)
        for index in _first_apart(self._gaps(poses, poses) > SAME, new, TRIED):
            guess = self._fitted(replace(like, T=poses[index]), 1)
            if not self._guesses or guess.cost < self._guesses[0].cost + 2 * HOPELESS:
                yield self._fitted(guess, 1, 1)

    def _variations(self, like: _Guess) -> Iterator[Array]:
        """Of a leader: turned to look the same, and shaken."""
        if leaders := [each.T for each in self._guesses if self._first(each) == self._first(like)][:5]:
            T = leaders[self._rng.integers(len(leaders))]
            yield self._rng.permutation(self._model.turns)[:8] @ T
            yield np.array([exp(twist) for twist in self._rng.normal(size=(8, 6)) * NUDGE]) @ T

    def _gaps(self, poses: Array, others: Array) -> Array:
        """The root mean square distance between where each pair puts the object's points."""
        probes = np.column_stack([self._probes[:12], np.ones(12)]).T
        a, b = ((np.linalg.inv(each)[:, :3] @ probes).reshape(len(each), -1) for each in (poses, others))
        return np.sqrt(np.maximum((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T, 0) / 12)

    def _best(self, guesses: list[_Guess]) -> list[_Guess]:
        """A guess that has moved starts where its parent is, and must outlive it there to prove itself."""
        guesses = sorted(guesses, key=lambda each: each.cost)
        poses, since = np.array([each.T for each in guesses]), np.array([self._first(each) for each in guesses])
        apart = (self._gaps(poses, poses) > SAME) | (np.abs(since - since[:, None]) >= RECENT)
        left = np.array([each.cost < guesses[0].cost + HOPELESS for each in guesses])
        return [guesses[index] for index in _first_apart(apart, left, KEPT)]

    def _located(self) -> Location:
        guesses, leader = self._guesses, self._guesses[0]
        weights, poses = softmax([-each.cost for each in guesses]), np.array([each.T for each in guesses])
        T_world_objects, heavy = np.linalg.inv(poses), np.flatnonzero(weights > 0.003 * weights[0])
        T_truths_choices = poses[heavy, None] @ T_world_objects[heavy[:8]]
        moved = self._probes @ T_truths_choices[..., :3, :3].swapaxes(2, 3) + T_truths_choices[..., None, :3, 3]
        expected = weights[heavy] @ np.abs(values(self._model.field, moved)).mean(axis=2)
        errors = np.sqrt(np.einsum("nij,ij->n", [each.covariance for each in guesses], self._sway))
        # The true pose may be missing: if the leader's lead is new, or it leaves the last stops unexplained.
        self._unrivalled = self._unrivalled + 1 if expected.min() < SAME else 0
        excess = np.cumsum(leader.costs[::-1] - EXPLAINED).max() - GIVING_WAY / 2
        missing = max(0.3 * (1 - FINDING) ** self._unrivalled, float(expit(2 * excess)))
        error = expected.min() + weights @ errors + missing * self._model.diameter / 4
        T_world_meshes = T_world_objects @ rigid(None, -self._model.centre)
        rows = zip(((1 - missing) * weights).tolist(), T_world_meshes, errors.tolist(), strict=True)
        return Location(T_world_meshes[heavy[expected.argmin()]], [Hypothesis(*row) for row in rows], float(error))
