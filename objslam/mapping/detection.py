"""The mapper's detector, which can work on the next keyframe while the mapper is busy with this one."""

from concurrent.futures import Future, ThreadPoolExecutor

from objslam.config import Config
from objslam.core.frame import Frame, Keyframe, Masks
from objslam.perception.detection.detectors import make_detector


class Detection:
    def __init__(self, config: Config) -> None:
        self._detect, self._thread = make_detector(config), ThreadPoolExecutor(1)
        self._ahead: dict[int, Future[Masks]] = {}

    def now(self, frame: Frame) -> Masks:
        return self._thread.submit(self._detect, frame).result()

    def start(self, keyframe: Keyframe) -> None:
        self._ahead[keyframe.index] = self._thread.submit(self._detect, keyframe.frame)

    def masks(self, keyframe: Keyframe) -> Masks:
        return self._ahead.pop(keyframe.index).result() if keyframe.index in self._ahead else self.now(keyframe.frame)
