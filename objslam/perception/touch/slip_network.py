"""From a pair of frames to the gel's shear, and whether the object slips on it, after Sparsh. Lengths are in pixels.

It needs no calibration. Markers and blemishes darken all colours alike and move with the gel, while a relief is
coloured and moves with the object. So the network reads the warps that best explain the grey and the colours.
"""

from typing import NamedTuple

from objslam.perception.layers import Layers, Values, mean_of, size_of
from objslam.perception.touch.depth_network import detail_of, level_of
from objslam.perception.touch.shading import BLOCK

GAP = 3  # frames between the two
WARPS = 8  # the cues begin with this many shifts along x, and as many along y


class Look(NamedTuple):
    """What is kept of a frame. Its grey and hues are at several sizes, for shifts small and large."""

    greys: list[Values]
    hues: list[Values]
    change: Values  # of each block, over the background's brightness


class Drag(NamedTuple):
    """For each block, but for `slip`."""

    shear: Values  # how far the gel is from where it rests
    doubt: Values  # the logarithm of the error that is expected of that
    moved: Values  # how far the gel went between the frames
    slid: Values  # how far the object went over the gel
    slip: Values  # a logit


def look_of(layers: Layers, picture: Values, background: Values, scale: Values) -> Look:
    change, grey = (picture - background) * scale, detail_of(layers, picture)
    greys, hues = [grey, layers.pooled(grey, 2), layers.pooled(grey, 4)], []
    for each in (layers.pooled(change, 2), layers.pooled(change, 4)):
        red, green, blue = each[..., 0], each[..., 1], each[..., 2]
        hues += [red - green, 0.6 * (red + green) - 1.2 * blue]
    return Look([each[..., 0] for each in greys], hues, layers.pooled(change, BLOCK))


def scale_of(layers: Layers, background: Values) -> Values:
    return 1 / (160 * level_of(layers, background, size_of(background)))


def cues_of(layers: Layers, before: Look, now: Look, rest: Look) -> Values:
    """For each block: Lucas and Kanade's shifts, how much there was to see, and what each shift leaves unexplained."""
    xp, rows = layers.xp, size_of(now.change)[0]

    def moments(earlier: Values, later: Values) -> Values:
        return layers.moments((earlier + later) / 2, later - earlier, later.shape[-2] // rows)

    greys = [moments(*pair) for other in (before, rest) for pair in zip(other.greys, now.greys, strict=True)]
    hues = [moments(*pair) for pair in zip(before.hues, now.hues, strict=True)]
    sums = layers.smoothed(layers.joined(*greys, hues[0] + hues[1], hues[2] + hues[3]))
    xx, xy, yy, xt, yt, tt = (sums[..., k::6] for k in range(6))
    ridge = 0.02 * (xx + yy) + 2e-6
    determinant = (xx + ridge) * (yy + ridge) - xy**2
    x, y = (xy * yt - (yy + ridge) * xt) / determinant, (xy * xt - (xx + ridge) * yt) / determinant
    sizes = [xp.log(abs(each) + 1e-6) / 2 + 4.5 for each in (xx + yy, tt + x * xt + y * yt)]
    lengths = xp.log(xp.sqrt(x * x + y * y) + 0.03) / 1.5 + 1
    changes = [xp.sqrt((each**2).sum(axis=-1, keepdims=True)) for each in (now.change, now.change - before.change)]
    changes = [xp.log(each + 0.002) / 1.5 + 2.5 for each in changes]
    return xp.concatenate([xp.arcsinh(3 * x), xp.arcsinh(3 * y), lengths, *sizes, *changes], axis=-1)


def drag_of(layers: Layers, cues: Values) -> Drag:
    coarse = layers.conv("coarse_1", layers.conv("coarse_0", cues, 64, 1), 48, 1)
    wide = layers.conv("wide_0", coarse, 48, stride=2)
    whole = layers.conv("whole_1", layers.conv("whole_0", wide, 48, stride=2), 48)
    whole = whole + layers.conv("whole_2", mean_of(whole), 48, 1)
    wide = layers.conv("wide_1", wide + layers.resized(whole, size_of(wide)), 48)
    coarse = layers.conv("coarse_2", coarse + layers.resized(wide, size_of(coarse)), 64, 1)
    out, evidence = layers.linear("out", coarse, 8, 0.1), layers.conv("evidence", coarse, 48, 1)
    attention = layers.xp.exp(out[..., 7:].clip(-10, 10))
    summary = layers.conv("summary", mean_of(attention * evidence) / mean_of(attention) + mean_of(whole), 64, 1)
    slip = layers.linear("slip", summary, 1, 0.1)[..., 0, 0, 0]
    return Drag(2 * out[..., :2], out[..., 2:3], out[..., 3:5], out[..., 5:7], slip)
