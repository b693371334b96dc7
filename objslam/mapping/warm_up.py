"""Loading the kernels before the first real frame, by mapping a made-up one."""

from objslam.config import Config
from objslam.mapping.mapper import Mapper
from objslam.model.frame import Keyframe
from objslam.tracking.warm_up import practice_frame


def warm_up(config: Config) -> None:
    mapper = Mapper(config)
    mapper.add(Keyframe(0, practice_frame(), ()))
