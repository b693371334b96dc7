"""Where an object is that has masks but no depth: glass, or black plastic."""

import numpy as np
from scipy import ndimage

from objslam.geometry.arrays import Array
from objslam.geometry.field import lattice
from objslam.geometry.meshing import unit
from objslam.shapes.observation import View

MIN_PARALLAX = 0.015  # the mean squared sine of the views' angles from their common direction
STEPS, REACH = 28, 1.5  # across the carved cube, whose half side is this many of the object's radii
DISSENT = 0.15  # the share of views whose masks may have left a place out


def _rays(view: View) -> Array:
    """Directions on which the object lies, in the camera's frame and of unit depth."""
    rays = view.observation.rays
    return np.column_stack([rays.directions, np.ones(len(rays.areas))])[rays.must_stop]


def carved(views: list[View]) -> tuple[Array, Array] | None:
    """Points and normals on the most that the outlines allow, above z = 0. None unless the views cross."""
    rays = [unit(_rays(view)) @ view.T_world_camera[:3, :3].T for view in views]
    eyes = np.array([T[:3, 3] for _, T in views])
    sights = unit(np.array([each.mean(axis=0) for each in rays]))
    across = np.eye(3) - sights[:, :, None] * sights[:, None]
    if np.linalg.eigvalsh(across.mean(axis=0))[0] < MIN_PARALLAX:
        return None
    middle = np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, eyes))
    spreads = [np.linalg.norm(each - sight, axis=1).max() for each, sight in zip(rays, sights, strict=True)]
    reach = REACH * float(np.percentile(spreads * np.linalg.norm(eyes - middle, axis=1), 75))
    nodes = lattice(middle + np.outer([-reach, reach], np.ones(3)), 2 * reach / STEPS)
    empty, shown = np.zeros((2, *nodes.shape[:3]))
    for view in views:
        seen = view.sight(nodes)
        empty, shown = empty + seen.through, shown + (seen.in_view & view.observation.mask[seen.v, seen.u])
    inside = (empty <= DISSENT * len(views)) & (shown > len(views) / 2) & (nodes[..., 2] > 0)
    surface = inside & ~ndimage.binary_erosion(inside)
    slopes = np.stack(np.gradient(ndimage.gaussian_filter(inside.astype(float), 1.0)), axis=-1)
    return (nodes[surface], -unit(slopes[surface])) if surface.sum() > STEPS else None


def standing_in(view: View) -> tuple[Array, Array]:
    """Points and normals of a round object on z = 0 that would cast one view's outline."""
    directions, eye = _rays(view) @ view.T_world_camera[:3, :3].T, view.T_world_camera[:3, 3]
    forward = directions[:, :2].mean(axis=0) / np.linalg.norm(directions[:, :2].mean(axis=0))
    sideways, ahead = np.array([-forward[1], forward[0]]), np.maximum(directions[:, :2] @ forward, 1e-3)
    across, rise = directions[:, :2] @ sideways / ahead, directions[:, 2] / ahead
    foot = min(eye[2] / max(-rise.min(), 1e-3), 2.0)  # where the lowest ray meets the support
    radius = foot * np.ptp(across) / 2 / max(1 - np.ptp(across) / 2, 0.5)
    centre = eye[:2] + (foot + 0.85 * radius) * (forward + sideways * (across.min() + across.max()) / 2)
    top = max(eye[2] + rise.max() * (foot + 1.85 * radius), 0.02)
    angle, level = (grid.ravel() for grid in np.meshgrid(np.arange(24) * np.pi / 12, np.linspace(0, top, 8)))
    normals = np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
    return np.column_stack([centre + radius * normals[:, :2], level]), normals
