"""Masks whose edges were blurred, feathered, resized smoothly or saved as JPEG."""

import cv2
import numpy as np

from objslam.geometry.arrays import Array

AROUND = np.ones((3, 3), np.uint8)
MAX_BLENDED = 0.05  # of the outline; in a true label image, only a few pixels where three thin parts meet
MAX_GREY = 0.25  # of the picture


def hardened(labels: Array) -> Array:
    """A label image is returned as it is. A ValueError if its labels cannot be told."""
    least, most = cv2.erode(labels, AROUND), cv2.dilate(labels, AROUND)
    flat = least == most
    # A blend lies between its neighbours' values, and is not the rim of an area of its own.
    blended = (least < labels) & (labels < most) & (cv2.dilate(flat.view(np.uint8), AROUND) == 0)
    if np.count_nonzero(blended) <= MAX_BLENDED * np.count_nonzero(~flat):
        return labels
    areas = np.bincount(labels.ravel())
    levels = np.flatnonzero(np.bincount(labels[flat], minlength=len(areas)) > areas / 2)
    if len(levels) > 1 and 0 not in levels and levels[0] < levels[-1] / 10:  # JPEG may lift black a little
        levels = levels[1:]
    if len(levels := levels[levels > 0]) > 1:
        raise ValueError(f"the edges of its {len(levels)} labels are blended, which makes other labels")
    level = levels[0] if len(levels) else labels.max()
    if np.mean(np.abs(labels / level - 0.5) < 0.25) > MAX_GREY:
        raise ValueError("it is shaded like a photograph, not a label image")
    return np.where(labels > level / 2, level, 0).astype(labels.dtype)
