"""Poses from the dense head's matches, which for a symmetric or plain object point to many places at once."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.alignment import distinct
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.meshing import unit

POINT_SIGMA, NORMAL_SHARPNESS = 0.06, 3.0  # of the blur around each match; the former in diameters
LIKELIEST = 24  # matches kept for each token
DRAWS, TRIALS, POLISHED = 12_000, 400, 40
STRAY = 1e-3
APART = np.radians(25)


class Matches(NamedTuple):
    anchors: Array  # (tokens, 6): points and normals in the view's frame
    targets: Array  # (tokens, LIKELIEST, 6): in the object's
    chances: Array


@kernel
def _weigh(matches: Matches, poses: Array) -> tuple[Array, Array, Array]:
    """Each pose's log likelihood; and under it, each token's expected target and its chance of having one."""
    anchors, targets, chances = matches
    likelihood, moved = np.zeros(len(poses)), np.empty(6)
    expected, trust = np.zeros((len(poses), len(anchors), 6)), np.zeros((len(poses), len(anchors)))
    for n in range(len(poses)):
        T = poses[n]
        for i in range(len(anchors)):
            for k in range(3):
                moved[k] = T[k, 0] * anchors[i, 0] + T[k, 1] * anchors[i, 1] + T[k, 2] * anchors[i, 2] + T[k, 3]
                moved[3 + k] = T[k, 0] * anchors[i, 3] + T[k, 1] * anchors[i, 4] + T[k, 2] * anchors[i, 5]
            total = 0.0
            for j in range(targets.shape[1]):
                closeness = -NORMAL_SHARPNESS
                for k in range(3):
                    closeness -= (moved[k] - targets[i, j, k]) ** 2 / (2 * POINT_SIGMA**2)
                    closeness += NORMAL_SHARPNESS * moved[3 + k] * targets[i, j, 3 + k]
                if closeness > -8:
                    weight = chances[i, j] * np.exp(closeness)
                    total += weight
                    for k in range(6):
                        expected[n, i, k] += weight * targets[i, j, k]
            likelihood[n] += np.log(total + STRAY)
            trust[n, i] = total / (total + STRAY) + 1e-9
            for k in range(6):
                expected[n, i, k] /= total + 1e-12
    return likelihood, expected, trust


def _fitted(sources: Array, targets: Array, weights: Array) -> Array:
    """The rigid motions that best carry oriented points onto their targets."""
    weights = (weights / weights.sum(axis=1, keepdims=True))[..., None]
    start, end = ((weights * each[..., :3]).sum(axis=1, keepdims=True) for each in (sources, targets))
    moments = (weights * (targets[..., :3] - end)).mT @ (sources[..., :3] - start)
    U, _, Vt = np.linalg.svd(
        moments + NORMAL_SHARPNESS * POINT_SIGMA**2 * (weights * targets[..., 3:]).mT @ sources[..., 3:]
    )
    U[..., 2] *= np.linalg.det(U @ Vt)[:, None]
    poses = np.tile(np.eye(4), (len(U), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = U @ Vt, (end - start @ (U @ Vt).mT)[:, 0]
    return poses


def _pair_features(pairs: Array) -> Array:
    span = pairs[:, 1, :3] - pairs[:, 0, :3]
    tilts = np.einsum("nik,nk->ni", pairs[..., 3:], unit(span))
    return np.column_stack([8 * np.linalg.norm(span, axis=1), tilts, (pairs[:, 0, 3:] * pairs[:, 1, 3:]).sum(axis=1)])


def _drawn(matches: Matches) -> Array:
    """Poses from the pairs of matches that are most nearly congruent."""
    rng, (anchors, targets, chances) = np.random.default_rng(0), matches
    picks = rng.choice(chances.size, (DRAWS, 2), p=chances.ravel() / chances.sum())
    sources, ends = anchors[picks // chances.shape[1]], targets.reshape(-1, 6)[picks]
    own, theirs = _pair_features(sources), _pair_features(ends)
    best = np.argsort(np.linalg.norm(own - theirs, axis=1) + (own[:, 0] < np.median(own[:, 0])))[:TRIALS]
    return _fitted(sources[best], ends[best], np.ones((len(best), 2)))


def best_poses(anchors: Array, surface: Array, chances: Array, decoded: Array, count: int) -> Array:
    """The likeliest distinct `T_object_view` among those decoded from the camera token and those fitted to matches."""
    likeliest = np.argsort(-chances, axis=1)[:, :LIKELIEST]
    matches = Matches(anchors, surface[likeliest], np.take_along_axis(chances, likeliest, axis=1))
    poses = _drawn(matches)
    poses = poses[np.argsort(-_weigh(matches, poses)[0])]
    poses = np.concatenate([decoded, poses[distinct(poses, np.zeros(3), APART / 2, 0.15, POLISHED)]])
    for _ in range(4):
        poses = _fitted(anchors[None], *_weigh(matches, poses)[1:])
    poses = poses[np.argsort(-_weigh(matches, poses)[0])]
    return poses[distinct(poses, np.zeros(3), APART, 0.25, count)]
