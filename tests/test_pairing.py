import numpy as np
import pytest

from objslam.io.sources.pairing import MAX_PAIR_GAP, Stamped, paired


@pytest.mark.parametrize("depth_lag", [-0.5, 0, 0.5])
def test_pairs_are_those_of_a_search_through_all_depth(depth_lag):
    rng = np.random.default_rng(0)
    colours, depths = (np.sort(rng.uniform(0, 10, count)) for count in (300, 200))
    images = [Stamped(time, True, i) for i, time in enumerate(colours)]
    images += [Stamped(time, False, i) for i, time in enumerate(depths)]
    found = paired(sorted(images, key=lambda image: image.time + depth_lag * (not image.is_colour)))
    gaps = np.abs(colours[:, None] - depths)
    expected = [(i, row.argmin() if row.min() <= MAX_PAIR_GAP else None) for i, row in enumerate(gaps)]
    assert [(colour.image, depth and depth.image) for colour, depth in found] == expected
