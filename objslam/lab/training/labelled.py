"""A user's labelled frames, from a COCO instance file."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.depth import cleaned
from objslam.io.sources import open_folder
from objslam.io.sources.images import read_colour
from objslam.io.sources.recording import Recording
from objslam.perception.detection.coco import IGNORE
from objslam.perception.detection.maskrcnn import shrunk

IMAGE_FOLDERS = (".", "rgb", "images")
CURE = "export the labels as COCO instance segmentation"


def _image_path(path: Path, name: str) -> Path:
    places = [path.parent / folder / name.replace("\\", "/") for folder in IMAGE_FOLDERS]
    if not (found := [place for place in places if place.is_file()]):
        raise InputError(f"{places[0]}: missing; put the images beside {path.name}, or in rgb/ or images/ there")
    return found[0]


def _mask(segmentation: Any, height: int, width: int) -> Array:
    if isinstance(segmentation, list):
        segmentation = rle.merge(rle.frPyObjects([each for each in segmentation if len(each) >= 6], height, width))
    elif isinstance(segmentation["counts"], list):
        segmentation = rle.frPyObjects(segmentation, height, width)
    return rle.decode(segmentation) > 0


def _masks(annotations: list[dict[str, Any]], names: dict[int, str], size: tuple[int, ...]) -> Masks:
    """Smaller objects are painted last, since labellers outline what is behind them whole."""
    found = [(_mask(each["segmentation"], *size), names[each["category_id"]]) for each in annotations]
    labels, categories = np.zeros(size, np.uint16), {}
    for label, (mask, name) in enumerate(sorted(found, key=lambda pair: -pair[0].sum()), 1):
        if name != IGNORE:
            labels[mask], categories[label] = label, "other" if name == "object" else name
    return Masks(labels, categories)


def read_labelled(path: Path, config: Config) -> list[Frame]:
    """Each frame as the network sees it. An image in a source's rgb/ brings its depth."""
    recording_at = cache(open_folder)

    def frame_of(image: Path) -> Frame:
        if image.parent.name == "rgb" and (image.parents[1] / "depth").is_dir():
            recording: Recording = recording_at(image.parents[1])
            return recording.read(next(files for files in recording.files if files.colour.name == image.name))
        height, width, _ = (colour := read_colour(image)).shape
        camera = Camera(float(width), float(width), width / 2, height / 2, width, height)
        return Frame(0.0, colour, np.zeros((height, width), np.float32), camera)

    views = []
    try:
        document = read_json(path, CURE)
        names = {each["id"]: each["name"].strip().lower() for each in document["categories"]}
        names = {key: config.detector_classes.get(name, name) for key, name in names.items()}
        if not document["annotations"] or not all(each.get("segmentation") for each in document["annotations"]):
            raise InputError(f"{path}: its annotations are not all masks (boxes will not do); {CURE}")
        for entry in document["images"]:
            frame = frame_of(image := _image_path(path, entry["file_name"]))
            if frame.depth.shape != (entry["height"], entry["width"]):
                raise InputError(f"{image}: is not {entry['width']}x{entry['height']}, as {path.name} says; {CURE}")
            own = [each for each in document["annotations"] if each["image_id"] == entry["id"]]
            masks, depth = _masks(own, names, frame.depth.shape), cleaned(frame.depth, config.max_depth)
            views.append(shrunk(Frame(0.0, frame.colour, depth, frame.camera, masks)))
    except (OSError, ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path}: cannot be read ({error!r}); {CURE}") from error
    if not views:
        raise InputError(f"{path}: lists no images; {CURE}")
    return views
