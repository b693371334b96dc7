"""Short films of a tactile sensor, each a folder of images, and the table of which slipped."""

import csv
from pathlib import Path

from objslam.core.files import replacing_file
from objslam.errors import InputError
from objslam.io.sources.ball_presses import frames_in, read_tactile
from objslam.io.sources.folder import COLOUR_SUFFIXES
from objslam.perception.touch.feeling import slipped
from objslam.perception.touch.sensor import TactileSensor

FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"


def clips_in(folder: Path) -> list[Path]:
    if not (clips := [each for each in sorted(folder.glob("[!.]*")) if each.is_dir() and each.name != "__MACOSX"]):
        raise InputError(f"{folder}: holds no clips; name a folder that has a folder of images for each")
    return clips


def background_of(clip: Path, given: Path | None) -> Path | None:
    """The clip's own `background`; or the one given, which may be a folder with one named after each clip."""

    def named(folder: Path, stem: str) -> Path | None:
        images = (each for each in sorted(folder.glob("*")) if each.suffix.lower() in COLOUR_SUFFIXES)
        return next((each for each in images if each.stem.lower() == stem.lower()), None)

    if given is None or not given.is_dir():
        return given or named(clip, "background")
    if not (found := named(given, clip.name)):
        raise InputError(f"{given}: has no image named {clip.name}; add that clip's background")
    return found


def slipped_in(clip: Path, background: Path | None = None) -> bool:
    if len(paths := frames_in(clip)) < 2:
        raise InputError(f"{clip}: holds one frame, and slip needs at least two; add the others")
    sensor = TactileSensor(read_tactile((blank := background_of(clip, background)) or paths[0]))
    return slipped(sensor, (sensor.check(read_tactile(path), path) for path in paths), blank is not None)


def write_verdicts(path: Path, slipped: dict[str, bool]) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe."""
    with replacing_file(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        rows = (("'" * name.startswith(FORMULA_STARTS) + name, int(each)) for name, each in slipped.items())
        csv.writer(file, lineterminator="\n").writerows([("clip", "slipped"), *rows])
