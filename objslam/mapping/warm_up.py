"""Loading the kernels before the first real frame, by mapping a made-up one."""

from importlib import import_module

from objslam.config import Config
from objslam.mapping.mapper import Mapper
from objslam.model.frame import Keyframe
from objslam.tracking.warm_up import practice_frame


def warm_up(config: Config) -> None:
    if not config.code_only:
        import_module("objslam.shape.neural")
    mapper = Mapper(config.model_copy(update={"detector": "masks"}))
    mapper.add(Keyframe(0, practice_frame(), ()))
