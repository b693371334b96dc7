"""Small pictures of an object, by which it is found in words."""

import cv2
import numpy as np

from objslam.geometry.arrays import Array

SIDE, MARGIN, KEPT = 224, 1.2, 3


def portrait(colour: Array, mask: Array) -> Array:
    """A square of RGBA round a mask, which is its alpha."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    side = int(MARGIN * max(width, height)) + 1
    corner = np.array([left + (width - side) // 2, top + (height - side) // 2])
    shift = np.column_stack([np.eye(2), -corner])
    crop = np.dstack(
        [
            cv2.warpAffine(colour, shift, (side, side), flags=cv2.INTER_NEAREST, borderValue=(128,) * 3),
            255 * cv2.warpAffine(mask.view(np.uint8), shift, (side, side), flags=cv2.INTER_NEAREST),
        ]
    )
    return crop if side <= SIDE else cv2.resize(crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
