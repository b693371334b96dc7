"""TUM RGB-D sequences. Their ground truth is never read."""

import re
from pathlib import Path

from objslam.core.frame import Timing
from objslam.errors import InputError
from objslam.geometry.camera import Camera
from objslam.io.sources.names import child
from objslam.io.sources.pairing import Stamped, paired
from objslam.io.sources.recording import FrameFiles, Listing
from objslam.io.sources.tables import read_lines

DEPTH_UNIT = 1 / 5000
CAMERAS = {
    "1": Camera(517.3, 516.5, 318.6, 255.3, 640, 480),
    "2": Camera(520.9, 521.0, 325.1, 249.7, 640, 480),
    "3": Camera(535.4, 539.2, 320.1, 247.6, 640, 480),
}


def _read_list(path: Path, is_colour: bool) -> list[Stamped[Path]]:
    cure, entries = "write a line 'time file' for each image", {}
    for number, line in read_lines(path, cure):
        if not (match := re.fullmatch(r"(\d+(?:\.\d*)?)[\s,;]+(.+)", line)):
            raise InputError(f"{path}: line {number} is malformed; {cure}")
        image = path.parent / match[2]
        if not image.is_file():
            raise InputError(f"{image}: missing; restore it, or take line {number} out of {path.name}")
        entries[float(match[1])] = image
    if not entries:
        raise InputError(f"{path}: lists no images; {cure}")
    return [Stamped(time, is_colour, image) for time, image in entries.items()]


def list_tum(path: Path) -> Listing:
    images = sorted(_read_list(child(path, "rgb.txt"), True) + _read_list(child(path, "depth.txt"), False))
    name, frames = re.search(r"(?:freiburg|\bfr)([123])", path.resolve().name), []
    for colour, depth in paired(images):
        timing = Timing((depth or colour).time - colour.time)
        frames.append(FrameFiles(colour.time, colour.image, depth.image if depth else None, None, timing))
    return Listing(frames, DEPTH_UNIT, CAMERAS[name[1]].matrix if name else None, unit_is_known=True)
