"""Colour and depth images that were taken together."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MAX_PAIR_GAP = 0.035  # one frame period at 30 fps, so that a dropped depth image does not cost a colour image
MAX_WAITING = 60  # images by which one stream may run ahead of the other


class Stamped[Image](NamedTuple):
    time: float
    is_colour: bool
    image: Image


def paired[Image](
    images: Iterable[Stamped[Image]], max_gap: float = MAX_PAIR_GAP
) -> Iterator[tuple[Stamped[Image], Stamped[Image] | None]]:
    """Each colour image with the depth nearest in time, or None. Each stream is in order, and the two roughly so."""
    colours, depths = deque[Stamped[Image]](), deque[Stamped[Image]](maxlen=MAX_WAITING)

    def pair(colour: Stamped[Image]) -> tuple[Stamped[Image], Stamped[Image] | None]:
        near = [depth for depth in depths if abs(depth.time - colour.time) <= max_gap]
        return colour, min(near, key=lambda depth: abs(depth.time - colour.time), default=None)

    for image in images:
        (colours if image.is_colour else depths).append(image)
        while colours and (len(colours) > MAX_WAITING or (depths and depths[-1].time >= colours[0].time)):
            yield pair(colours.popleft())
    yield from map(pair, colours)
