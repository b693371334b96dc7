"""Proposing, refining and verifying, put together."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned
from objslam.geometry.transforms import rigid
from objslam.perception.pose.confidence import Alternative, judged
from objslam.perception.pose.model import Model
from objslam.perception.pose.search import Search
from objslam.shapes.observation import View, observe

if TYPE_CHECKING:
    from objslam.perception.pose.proposer import Proposer

PROPOSALS, SHORTLIST = 16, 6
MASK_SLACK = 2  # pixels: with one view, the outline is worth more than in a map
MIN_POINTS, SLIVER = 12, 400  # a sliver may be all that shows of a large object
IMPLAUSIBLE = 18.0  # times too large or too small for what is seen
DOUBTFUL = 0.5
ASIDE = 0.22 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])  # in diameters: where a half-hidden object may lie
log = logging.getLogger("objslam")


class Pose(NamedTuple):
    T_camera_mesh: Array  # in metres
    score: float  # the probability that it is this object, and that no point is a tenth of its size off
    refinements: int  # hypotheses tried
    used_grid: bool
    alternatives: tuple[Alternative, ...] = ()  # other poses that may be right, the likeliest first
    fit: float = 1.0  # the probability that it is this object, in this pose or one of those


def seen_size(points: Array) -> float:
    return float(np.linalg.norm(np.ptp(np.percentile(points, [2, 98], axis=0), axis=0)))


def _load_proposer(config: Config) -> "Proposer | None":
    from objslam.perception.pose.proposer import Proposer  # the hub's client is slow to import

    try:
        return Proposer(config.pose_weights)
    except OSError as error:
        cause = str(error).partition("\n")[0][:120]
        log.warning("DINOv2 cannot be loaded (%s), so poses come from the rotation grid alone.", cause)
        return None


class PoseEstimator:
    def __init__(self, config: Config = Config()) -> None:
        self.config = config
        self.proposer = None if config.pose_proposals == "grid" else _load_proposer(config)

    def prepare(self, model: Model) -> Model:
        """Encode its templates now, and not within the first `estimate`."""
        if self.proposer:
            self.proposer.memory(model)
        return model

    def estimate(self, model: Model, frame: Frame, mask: Array, initial: Iterable[Array] = ()) -> Pose | None:
        """None if the mask has too little depth. With `initial` poses, only those are refined."""
        if (searched := self.searched(model, frame, mask, initial)) is None:
            return None
        (search, used_grid), centring = searched, rigid(None, -model.centre)
        fit, (first, *others) = judged(model, search.best, search.rivals())
        if (T := first.T_camera_mesh) is not search.best.T_world_object:
            T = search.finer(T)
        others = [Alternative(each.T_camera_mesh @ centring, each.score) for each in others]
        return Pose(T @ centring, first.score, search.refinements, used_grid, tuple(others), fit)

    def searched(
        self, model: Model, frame: Frame, mask: Array, initial: Iterable[Array] = ()
    ) -> tuple[Search, bool] | None:
        """And whether the grid was used."""
        if np.shape(mask) != frame.depth.shape:
            raise InputError(f"the mask has shape {np.shape(mask)}; give it the depth's shape, {frame.depth.shape}")
        depth = cleaned(np.ascontiguousarray(frame.depth, np.float32), self.config.max_depth)
        frame, mask = replace(frame, depth=depth, sensor=self.config.sensor_of(frame)), np.ascontiguousarray(mask) != 0
        observation = observe(0, frame, mask, True, None, MASK_SLACK)
        if observation is None or len(observation.points) < MIN_POINTS:
            return None
        ratio = model.diameter / max(size := seen_size(observation.points), 1e-4)
        if ratio < 1 / IMPLAUSIBLE or (ratio > IMPLAUSIBLE and len(observation.points) > SLIVER):
            raise model.wrong_size(size)
        search, used_grid = Search(model, [View(observation, np.eye(4))], self.config), False
        if starts := [T @ rigid(None, model.centre) for T in initial]:
            search.keep(np.array(starts))
            search.attempt(np.array(starts))
        else:
            used_grid = self.explore(search, lambda proposer: proposer(model, frame, mask, PROPOSALS))
            for shift in ASIDE if used_grid and search.best.score < DOUBTFUL else ():
                search.attempt(search.grid(shift * model.diameter), SHORTLIST)
        search.polish()
        return search, used_grid

    def explore(self, search: Search, propose: Callable[["Proposer"], Array]) -> bool:
        """The network's poses first; the grid's unless one of those verifies. Returns whether the grid was used."""
        if self.proposer and len(starts := propose(self.proposer)):
            search.attempt(starts, SHORTLIST)
            if _settled(search) or self.config.pose_proposals == "network":
                return False
        search.attempt(search.grid())
        _settled(search)
        return True


def _settled(search: Search) -> bool:
    if search.hopeless:
        return False
    search.try_lookalikes()
    return search.polish().verifies
