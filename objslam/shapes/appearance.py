"""Comparing colours across views, whose light and exposure differ."""

import numpy as np

from objslam.geometry.arrays import Array

DARK = 25.0  # added before taking logarithms, where noise would swamp them
HUES_AND_BRIGHTNESS = np.array([[0.71, -0.71, 0], [0.41, 0.41, -0.82], [1 / 3] * 3])
HUE_SIGMA, BRIGHTNESS_SIGMA = 0.06, 0.25  # of one place on a surface, between views
UNLIKE = 3.0


def tones(colours: Array) -> Array:
    """RGB as two hues and a brightness, in deviations."""
    return np.log(colours + DARK) @ HUES_AND_BRIGHTNESS.T / [HUE_SIGMA, HUE_SIGMA, BRIGHTNESS_SIGMA]


def unlike(one: Array, other: Array) -> Array:
    """Whether two tones are too far apart to be of one place."""
    return ((one - other) ** 2).sum(axis=-1) > UNLIKE**2
