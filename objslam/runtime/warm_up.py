"""Loading the kernels before the first real frame, by mapping a made-up one."""

from dataclasses import replace

from objslam.config import Config
from objslam.core.frame import Keyframe
from objslam.mapping.mapper import Mapper
from objslam.tracking.warm_up import practice_frame


def warm_mapper(config: Config) -> Mapper:
    mapper = Mapper(config)
    practice = Mapper(config.model_copy(update={"detector": "masks", "workspace": None, "models": None}))
    practice.add(Keyframe(0, practice_frame(), ()))
    if config.real_time:  # the first call of each network is slow
        practice.polish()
        mapper.detection.now(replace(practice_frame(), masks=None))
    return mapper
