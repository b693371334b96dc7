"""Finding a lost camera. The support gives its tilt and height; the map seen from above gives the rest."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from objslam.core.frame import Frame
from objslam.core.support import Support
from objslam.geometry.arrays import Array
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import about_z, apply, invert, rigid, turn
from objslam.perception.detection.support import support_of
from objslam.tracking.dense import Alignment
from objslam.tracking.reference import Reference, sketch_of

CELL, CELLS = 0.0125, 108
YAWS = np.radians(np.arange(0, 360, 5))
RAISED, TALL, CEILING = 0.012, 0.06, 0.35
MAP_KEYFRAMES, CANDIDATES = 24, 4
SAME_PLACE, SAME_TURN = 0.02, 0.05
MIN_OVERLAP, MIN_AGREEMENT = 0.1, 0.35  # from far round, objects hide much of what a keyframe saw
MIN_RAISED_POINTS, MAX_DOUBT = 40, 0.15
MIN_CORRELATION, SURE_CORRELATION, MARGIN = 0.55, 0.75, 0.15
Aligner = Callable[[Array], tuple[int, Alignment, Array]]  # from a guess to a keyframe, its alignment and the pose


def _from_above(sketch: Array) -> Array:
    """Four images of points in the support's frame: bare support, low things, tall ones, and the support's pattern."""
    cells, height = np.rint(sketch[:, :2] / CELL + (CELLS - 1) / 2).astype(int), sketch[:, 2]
    inside, index = ((cells >= 0) & (cells < CELLS)).all(axis=1), cells[:, 1] * CELLS + cells[:, 0]

    def total(chosen: Array, weights: Array | None = None) -> Array:
        chosen = chosen & inside
        sums = np.bincount(index[chosen], None if weights is None else weights[chosen], CELLS**2)
        return sums.reshape(CELLS, CELLS).astype(np.float32)

    on_support = np.abs(height) < RAISED / 2
    count, low, tall = (
        total(on_support),
        total((height > RAISED) & (height < TALL)),
        total((height > TALL) & (height < CEILING)),
    )
    seen, grey = (count > 0).astype(np.float32), total(on_support, sketch[:, 3]) / np.maximum(count, 1)
    pattern = (grey - cv2.blur(grey, (7, 7)) / np.maximum(cv2.blur(seen, (7, 7)), 1e-3)) * seen
    pattern = (pattern / (np.abs(pattern).sum() / max(seen.sum(), 1) + 2)).clip(-2, 2)
    return np.dstack([seen * (low + tall == 0), low > 0, tall > 0, pattern]).astype(np.float32)


def _moved(T: Array, sketch: Array) -> Array:
    return np.column_stack([apply(T, sketch[:, :3]), sketch[:, 3]])


def _distinct(T: Array, other: Array) -> bool:
    return turn(invert(T) @ other) > SAME_TURN or bool(np.linalg.norm(T[:3, 3] - other[:3, 3]) > SAME_PLACE)


class _Candidate(NamedTuple):
    keyframe: int
    alignment: Alignment
    T: Array
    merit: float
    convincing: bool


class Relocaliser:
    """For one state of the map."""

    def __init__(self, references: Mapping[int, Reference], poses: Array, supports: Sequence[Support]) -> None:
        self._references, self._poses, self._T_world_plan = references, poses, None
        if supports:
            T_world_support = frame_on(supports[0].plane, supports[0].outline.mean(axis=0))
            chosen = np.array(list(references))[
                np.unique(np.linspace(0, len(references) - 1, MAP_KEYFRAMES).astype(int))
            ]
            points = np.vstack([_moved(invert(T_world_support) @ poses[i], references[i].sketch) for i in chosen])
            T_support_plan = rigid(None, (*np.median(points[:, :2], axis=0), 0))
            self._T_world_plan = T_world_support @ T_support_plan
            bare, low, tall, pattern = np.moveaxis(_from_above(_moved(invert(T_support_plan), points)), 2, 0)
            # What each image of a view earns in each cell.
            rewards = [-0.3 * low, low - bare, tall - bare - 0.3 * low * (1 - tall), 0.15 * pattern]
            self._rewards = fft.rfft2(np.array(rewards, np.float32))

    def locate(
        self, frame: Frame, pyramid: list[Array], T_last: Array | None, align: Aligner
    ) -> tuple[int, Alignment] | None:
        """None unless one pose fits well and no other comes close: a wrong pose is worse than none."""
        tried: list[_Candidate] = []
        for guess in [*self._from_support(frame, pyramid), *self._from_looks(pyramid), T_last]:
            if guess is not None and all(_distinct(guess, each.T) for each in tried):
                index, alignment, T = align(guess)
                if alignment.overlap > MIN_OVERLAP and alignment.agreement > MIN_AGREEMENT:
                    tried.append(_Candidate(index, alignment, T, *self._merit(frame, index, alignment, T)))
        if not tried:
            return None
        best = max(tried, key=lambda each: each.merit)
        rival = max((each.merit for each in tried if _distinct(best.T, each.T)), default=-1)
        return (best.keyframe, best.alignment) if best.convincing and best.merit > rival + MARGIN else None

    def _merit(self, frame: Frame, index: int, alignment: Alignment, T: Array) -> tuple[float, bool]:
        points = apply(self._poses[index], self._references[index].sketch[:, :3])
        if self._T_world_plan is not None:
            points = points[apply(invert(self._T_world_plan), points)[:, 2] > RAISED]
        found, correlation = frame.sight(points, T), alignment.correlation
        shaped = self._T_world_plan is not None and found.on.sum() >= MIN_RAISED_POINTS and found.doubt < MAX_DOUBT
        convincing = (shaped and correlation > MIN_CORRELATION) or SURE_CORRELATION < correlation < 1
        return (correlation if correlation < 1 else MIN_CORRELATION) - found.doubt, convincing

    def _from_looks(self, pyramid: list[Array]) -> list[Array]:
        """The pose of the keyframe that looks most alike. It needs no support in view."""
        scaled = (cv2.resize(pyramid[-1], x.thumbnail.shape[::-1]) for x in self._references.values())
        likeness = [
            cv2.matchTemplate(*x, cv2.TM_CCOEFF_NORMED)
            for x in zip(scaled, (x.thumbnail for x in self._references.values()), strict=True)
        ]
        return [self._poses[list(self._references)[np.argmax(likeness)]]]

    def _from_support(self, frame: Frame, pyramid: list[Array]) -> list[Array]:
        if self._T_world_plan is None or (plane := support_of(frame)) is None:
            return []
        sketch = sketch_of(frame, pyramid)
        T_view_camera = invert(frame_on(plane, np.median(sketch[:, :3], axis=0)))
        view, middle = _from_above(_moved(T_view_camera, sketch)), ((CELLS - 1) / 2,) * 2
        turned = [
            cv2.warpAffine(view, cv2.getRotationMatrix2D(middle, -a, 1), (CELLS, CELLS)) for a in np.degrees(YAWS)
        ]
        spectra = fft.rfft2(np.moveaxis(np.array(turned), 3, 1))
        scores, found = fft.irfft2((spectra.conj() * self._rewards).sum(axis=1), (CELLS, CELLS)), []
        for _ in range(CANDIDATES):
            peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
            y, x = ((peak[1:] + CELLS // 2) % CELLS - CELLS // 2) * CELL
            found.append(self._T_world_plan @ rigid(None, (x, y, 0)) @ about_z(YAWS[peak[0]]) @ T_view_camera)
            scores[
                np.ix_(*((at + np.arange(-3, 4)) % size for at, size in zip(peak, scores.shape, strict=True)))
            ] = -np.inf
        return found
