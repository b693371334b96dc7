"""Where a ball touches the gel, and how well a depth map shows it. All is in pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.arrays import Array

MIN_RADIUS = 5
CHANGED = 0.36  # of the strong change in a contact
RIM = 0.82  # of the steepest slope: what is left of it at the rim, once blurred
STEEPEST = 0.9  # of a ball's radius: further out its side is too steep for any gel to show


class Circle(NamedTuple):
    x: float
    y: float
    radius: float


class SphereFit(NamedTuple):
    circle: Circle
    gaps: Array  # of the depth inside the circle
    share: float  # how much of the ball's height across the circle the depth has


def rim_of(depth: Array, x: float, y: float, reach: float) -> Circle:
    """The gel is steepest where it leaves the ball."""
    smooth = cv2.GaussianBlur(depth, (0, 0), 1.0)
    radii, angles = np.arange(max(reach, 2 * MIN_RADIUS)), np.linspace(0, 2 * np.pi, 48, endpoint=False)[:, None]
    u, v = (x + radii * np.cos(angles)).astype(np.float32), (y + radii * np.sin(angles)).astype(np.float32)
    seen = (u >= 0) & (u <= depth.shape[1] - 1) & (v >= 0) & (v <= depth.shape[0] - 1)
    falls = -np.diff(cv2.remap(smooth, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)) * seen[:, 1:]
    profile = falls.sum(axis=0) / np.maximum(seen[:, 1:].sum(axis=0), len(angles) / 4)
    peak = int(profile.argmax())
    return Circle(x, y, max(peak + float(np.argmax(np.append(profile[peak:], 0) < RIM * profile[peak])), MIN_RADIUS))


def circle_of(change: Array, contact: Array) -> Circle | None:
    """The largest within what has changed about the contact, which leaves shadows out. None if nothing touches."""
    if np.count_nonzero(contact) < (2 * MIN_RADIUS) ** 2:
        return None
    size = cv2.resize(np.linalg.norm(cv2.GaussianBlur(change, (0, 0), 1), axis=2), contact.shape[::-1])
    changed = (size > CHANGED * np.percentile(size[contact], 80)).view(np.uint8)
    # Where the light comes from two sides only, a ball shows as two lobes.
    labels = cv2.connectedComponents(cv2.dilate(changed, np.ones((int(len(size) / 20),) * 2, np.uint8)))[1] * changed
    if not (labels[contact] > 0).any():
        return None
    own = labels == np.bincount(labels[contact & (labels > 0)]).argmax()
    blob = cv2.fillConvexPoly(np.zeros_like(changed), cv2.convexHull(cv2.findNonZero(own.view(np.uint8))), 1)
    room = cv2.distanceTransform(blob, cv2.DIST_L2, 5).clip(0, max(contact.shape))
    rows, columns = np.nonzero(room >= 0.92 * room.max())
    return Circle(float(columns.mean()), float(rows.mean()), max(float(room.max()), MIN_RADIUS))


def fit_sphere(depth: Array, circle: Circle, ball: float) -> SphereFit:
    """A sphere of radius `ball`, shifted to where it best fits the depth inside the circle, which it takes with it."""
    centre, radius, stride = np.array(circle[:2]), min(circle.radius, STEEPEST * ball), int(circle.radius / 20) + 1
    offsets = np.mgrid[-int(radius) : radius : stride, -int(radius) : radius : stride].reshape(2, -1).T
    offsets = offsets[np.hypot(*offsets.T) < radius]
    for _ in range(8):
        pixels = np.rint(centre + offsets).astype(int)
        pixels = pixels[((pixels >= 0) & (pixels < depth.shape[::-1])).all(axis=1)]
        height = np.sqrt(np.maximum(ball**2 - ((pixels - centre) ** 2).sum(axis=1), 1))
        by_shift = np.column_stack([np.ones(len(height)), (pixels - centre) / height[:, None]])
        found = depth[pixels[:, 1], pixels[:, 0]]
        step = np.linalg.lstsq(by_shift, found - height)[0]
        centre = (centre + step[1:].clip(-ball / 15, ball / 15)).clip(0, np.array(depth.shape[::-1]) - 1)
    share = np.linalg.lstsq(np.column_stack([height, by_shift]), found)[0][0]
    return SphereFit(
        circle._replace(x=centre[0].item(), y=centre[1].item()), found - height - by_shift @ step, float(share)
    )
