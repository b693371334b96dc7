"""One network for any sensor, after SITR: from a picture's change to the gel's depth and the contact.

An encoder reads the background and the presses' `Lighting` once. It gives, for each place, the matrix that takes a
colour to a first tilt, and gains and offsets for the U-Net that then reads each frame. Lengths are in pixels.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.perception.layers import Layers, Values, mean_of, places, size_of
from objslam.perception.touch.lighting import Lighting, response_of
from objslam.perception.touch.one_sided import OneSided
from objslam.perception.touch.refinement import refine
from objslam.perception.touch.shading import BLOCK, integrate

UNIT, DARK = 64.0, 40.0  # grey levels: of a change of 1, and added to the background before dividing by it


class Conditions(NamedTuple):
    to_tilt: Values
    detail: Values  # of the background: markers and blemishes
    fine_gain: Values
    fine_offset: Values
    middle_gain: Values
    middle_offset: Values
    coarse_offset: Values


class Relief(NamedTuple):
    depth: Values
    contact: Values  # logits
    slopes: Values
    tilts: Values  # as each pixel's colour alone has them, and what of it they leave unexplained


def level_of(layers: Layers, background: Values, size: tuple[int, ...]) -> Values:
    """The background's brightness without its markers, about 1."""
    return layers.resized((layers.pooled(background, BLOCK) + DARK) / 160, size)


def detail_of(layers: Layers, picture: Values) -> Values:
    grey = (picture[..., :1] + picture[..., 1:2] + picture[..., 2:]) / 3
    return (grey + DARK) / (160 * level_of(layers, grey, size_of(grey))) - 1


def _unmixing(layers: Layers, response: Values, side: Values) -> Values:
    """The rows that read, from a colour, the two tilts and what no tilt explains."""
    xp = layers.xp
    x, y = response[..., 0, :], response[..., 1, :]
    xx, xy, yy = ((a * b).sum(axis=-1, keepdims=True) for a, b in ((x, x), (x, y), (y, y)))
    weakest = (xx + yy - xp.sqrt((xx - yy) ** 2 + 4 * xy**2 + 1e-9)) / 2
    ridge = (
        0.005 * (xx + yy) + (0.05 * (xx + yy) - weakest).clip(0, None) + 1e-4
    )  # a dim tilt is not guessed from noise
    determinant = (xx + ridge) * (yy + ridge) - xy**2
    rest = side * xp.linalg.cross(x, y) * xp.sqrt(2 / (determinant * (xx + yy + ridge)))
    along_x, along_y = ((yy + ridge) * x - xy * y) / determinant, ((xx + ridge) * y - xy * x) / determinant
    return xp.stack([along_x, along_y, rest], axis=-2)


def conditions_of(layers: Layers, background: Values, lighting: Lighting) -> Conditions:
    xp, (rows, columns) = layers.xp, size_of(background)
    size = rows // BLOCK, columns // BLOCK
    response = response_of(layers, lighting, level := level_of(layers, background, size))
    usual, detail = response.linear.mean(axis=-3, keepdims=True), detail_of(layers, background)
    across = xp.linalg.cross(usual[..., 0, :], usual[..., 1, :])
    side = xp.sign(across.sum(axis=-1, keepdims=True) + 1e-9)
    basis, strength = _unmixing(layers, usual, side).swapaxes(-1, -2), xp.sqrt((usual**2).sum(axis=(-2, -1)) / 2 + 1e-6)
    strength, calibrated = strength[..., None], xp.sign(response.misfit[..., :1])

    def picture(x: Values, axes: int = 1) -> Values:
        x = x.reshape(*x.shape[:-axes], -1)
        return xp.broadcast_to(x, (*x.shape[:-2], size[0] * size[1], x.shape[-1])).reshape(*x.shape[:-2], *size, -1)

    # Colours are given by what they would mean as tilts, so that the order of the lamps need not be learnt.
    lean = calibrated[..., None] * (response.relative - response.linear)
    shade = (level / mean_of(level) - 1).reshape(*level.shape[:-3], -1, 1, 3)
    inputs = [picture(each @ basis, 2) for each in (response.linear, 2 * lean, 2 * response.curved)]
    inputs += [picture(shade @ basis * strength[..., None], 2), picture(shade, 2), level - 1]
    inputs += [picture(basis * strength[..., None], 2), picture(xp.log(strength)), picture(3 * response.misfit)]
    inputs += [picture(calibrated), picture(2 * response.doubt), 0 * level[..., :2] + layers.constant(places(*size))]
    x = xp.concatenate([*inputs, 5 * layers.pooled(abs(detail), BLOCK)], axis=-1).clip(-5, 5)
    x = layers.conv("sensor_1", layers.conv("sensor_0", x, 96, 1), 64)
    wide = layers.conv("sensor_3", layers.conv("sensor_2", x, 64, stride=2), 64)
    wide = wide + layers.conv("sensor_5", wide + layers.conv("sensor_4", mean_of(wide), 64, 1), 64)
    x = layers.conv("sensor_7", layers.conv("sensor_6", x + layers.resized(wide, size), 64), 96, 1)

    mend = layers.linear("sensor_mend", x, 7, 0.03).reshape(*x.shape[:-3], -1, 7)
    axes = xp.concatenate([usual, (side * across / strength)[..., None, :]], axis=-2)
    mended = response.linear + mend[..., 6:, None] * lean + mend[..., :6].reshape(*mend.shape[:-1], 2, 3) @ axes
    fine, middle = (rows // 2, columns // 2), (rows // 4, columns // 4)
    return Conditions(
        layers.resized(picture(_unmixing(layers, mended, side), 2), (rows, columns)),
        2 * detail,
        layers.resized(1 + layers.linear("fine_gain", x, 16, 0.1), fine),
        layers.resized(layers.linear("fine_offset", x, 16, 0.03), fine),
        layers.resized(1 + layers.linear("middle_gain", x, 32, 0.1), middle),
        layers.resized(layers.linear("middle_offset", x, 32, 0.03), middle),
        layers.linear("coarse_offset", x, 64, 0.03),
    )


@cache
def _nearness(rows: int, columns: int) -> Array:
    blocks = np.indices((rows, columns)).reshape(2, -1)
    return ((1 + ((blocks[:, None] - blocks[..., None]) ** 2).sum(axis=0) / 4) ** -1.5).astype(np.float32)


def _levelled(layers: Layers, heights: Values, anchors: Values) -> Values:
    """Slopes leave the level open. The network says where it knows the depth, as it does where the gel rests."""
    size, trust = size_of(anchors), layers.xp.exp((3 * anchors[..., 1:]).clip(-12, 12))
    gaps = layers.joined(trust * (layers.pooled(heights, BLOCK) - 2 * anchors[..., :1]), trust)
    sums = (layers.constant(_nearness(*size)) @ gaps.reshape(*gaps.shape[:-3], -1, 2)).reshape(gaps.shape)
    return heights - layers.resized(sums[..., :1] / sums[..., 1:], size_of(heights))


def relief_of(
    layers: Layers,
    conditions: Conditions,
    change: Values,
    refinement: Array | None = None,
    one_sided: OneSided | None = None,
) -> Relief:
    """`change` is the picture less the background, in `UNIT`s."""
    tilts = layers.transformed(conditions.to_tilt, change)
    fine = layers.conv("fine", layers.joined(4 * tilts.clip(-2, 2), conditions.detail), 16, 4, 2)
    fine = fine * conditions.fine_gain + conditions.fine_offset
    middle = layers.conv("middle_0", fine, 32, stride=2) * conditions.middle_gain + conditions.middle_offset
    middle = layers.conv("middle_1", middle, 32)
    coarse = layers.conv("coarse_1", layers.conv("coarse_0", middle, 64, stride=2) + conditions.coarse_offset, 48)
    wide = layers.conv("wide_0", coarse, 64, stride=2)
    whole = layers.conv("whole_1", layers.conv("whole_0", wide, 64, stride=2), 64)
    whole = whole + layers.conv("whole_2", mean_of(whole), 64, 1)
    wide = layers.conv("wide_1", wide + layers.resized(whole, size_of(wide)), 48)
    coarse = layers.conv("coarse_2", coarse + layers.resized(wide, size_of(coarse)), 32)
    middle = layers.conv("middle_2", middle + layers.resized(coarse, size_of(middle)), 32)
    fine = layers.conv("fine_1", fine + layers.resized(layers.linear("middle_3", middle, 16), size_of(fine)), 32, 1)
    gain, along_x, along_y, contact = layers.spread(layers.linear("out", fine, 16, 0.03))
    along_x, along_y = (1 + gain) * tilts[..., 0] + 0.25 * along_x, (1 + gain) * tilts[..., 1] + 0.25 * along_y
    if refinement is not None:
        refine(refinement, tilts, along_x, along_y)
    heights = integrate(along_x, along_y, layers.constant)
    heights = one_sided(heights, along_x, along_y) if one_sided else heights
    depth = _levelled(layers, heights[..., None], layers.linear("anchors", coarse, 2, 0.1))
    return Relief(depth[..., 0], 8 * contact, (along_x, along_y), tilts)
