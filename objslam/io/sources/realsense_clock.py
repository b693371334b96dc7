"""A RealSense's stamps, as seconds on the host's clock."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

MAX_CLOCK_GAP = 5.0  # beyond it a stamp is not late, but on another clock
REMEMBERED = 600  # images; the two clocks drift apart by well under a millisecond in that time


def is_on_own_clock(image: Any) -> bool:
    """The other domains, global time and system time, are the host's. The two streams' domains may differ."""
    return bool(image.frame_timestamp_domain.name == "hardware_clock")


class HostClock:
    """The camera's own clock counts from when it was switched on. The least delayed image ties it to the host's."""

    def __init__(self) -> None:
        self._delays: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=REMEMBERED))

    def times(self, images: Sequence[Any], arrival: float) -> list[float]:
        """Of images that arrived together."""
        stamps = [(image.timestamp / 1000, self._observed(image, arrival)) for image in images]
        return [stamp + min(delays, default=0) for stamp, delays in stamps]

    def _observed(self, image: Any, arrival: float) -> deque[float]:
        delay, delays = arrival - image.timestamp / 1000, self._delays[image.frame_timestamp_domain.name]
        if abs(delay - min(delays, default=0)) > MAX_CLOCK_GAP:  # its counter wraps round, and global time can jump
            delays.clear()
        if delays or is_on_own_clock(image) or abs(delay) > MAX_CLOCK_GAP:
            delays.append(delay)
        return delays
