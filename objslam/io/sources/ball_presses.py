"""Reading tactile images, and ball presses with whatever is known about them."""

from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.folder import COLOUR_SUFFIXES, images_in
from objslam.io.sources.images import read_colour
from objslam.io.sources.records import Column, read_records
from objslam.perception.touch.circles import Circle

METADATA = "annotations/metadata.json"


class BallPresses(NamedTuple):
    images: dict[Path, Array]
    circles: dict[Path, Circle]  # those that were given
    background: Array
    ball_diameter_mm: float
    px_per_mm: float


def is_py3dcal(image: Path) -> bool:
    return (image.absolute().parents[1] / METADATA).exists()


def read_tactile(path: Path) -> Array:
    """As the sensor gives it: py3DCal's files are mirrored, with red and blue swapped."""
    image = read_colour(path)
    return np.ascontiguousarray(image[:, ::-1, ::-1]) if is_py3dcal(path) else image


def image_paths(path: Path) -> list[Path]:
    """One image, a folder of them, or a py3DCal data set."""
    folder = path / "probe_images" if (path / METADATA).exists() else path
    paths = [path] if path.is_file() else list(images_in(folder, COLOUR_SUFFIXES).values())
    if not paths:
        raise InputError(f"{path}: holds no images; name a folder of PNG or JPEG files")
    return paths


def _rows(path: Path, columns: tuple[str, ...], paths: list[Path]) -> dict[Path, list[float]]:
    """The numbers in those columns, by the image that each row names."""
    wanted = [Column(name, scales={"mm" if name.endswith("_mm") else "px": 1}) for name in columns]
    header, records = read_records(path, wanted, f"give the columns img_name, {', '.join(columns)}")
    by_stem, naming = (
        {each.stem: each for each in paths},
        next((x for x in header if x.startswith("img_name")), header[0]),
    )
    stems = [PureWindowsPath(row.cells.get(naming, "")).stem for row in records]  # it takes either kind of slash
    found = {
        by_stem[stem]: [row.numbers(name)[0] for name in columns]
        for stem, row in zip(stems, records, strict=True)
        if stem in by_stem
    }
    if not found:
        raise InputError(f"{path}: names none of the images, such as {paths[0].name}; correct it, or move it away")
    return found


def read_ball_presses(
    folder: Path, background: Path | None, diameter_mm: float | None, px_per_mm: float | None
) -> BallPresses:
    """A py3DCal data set supplies whatever is left out. Without a background, the presses' median is used."""
    paths = [each for each in image_paths(folder) if not (background and each.resolve() == background.resolve())]
    root, circles = paths[0].absolute().parents[1], {}
    if is_py3dcal(paths[0]):
        try:
            facts = read_json(root / METADATA, "restore it")
            diameter_mm, px_per_mm = (
                diameter_mm or 2 * float(facts["probe_radius_mm"]),
                px_per_mm or float(facts["px_per_mm"]),
            )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{root / METADATA}: needs px_per_mm and probe_radius_mm; restore it") from error
        background = background or root / "blank_images/blank.png"
    if not diameter_mm or not px_per_mm:
        raise InputError(f"{folder}: give the ball's --ball-diameter-mm and the sensor's --px-per-mm")
    images = {path: read_tactile(path) for path in paths}
    blank, first = read_tactile(background) if background else images[paths[0]], background or paths[0]
    if odd := [path for path, image in images.items() if image.shape != blank.shape]:
        sizes = [f"{x.shape[1]}x{x.shape[0]}" for x in (blank, images[odd[0]])]
        raise InputError(
            f"{first}: is {sizes[0]}, but {odd[0].name} is {sizes[1]}; take the background and presses at one size"
        )
    if is_py3dcal(paths[0]):
        for path, (x, y, depth) in _rows(
            root / "annotations/annotations.csv", ("x_px", "y_px", "penetration_depth_mm"), paths
        ).items():
            # Hertz's radius of contact.
            circles[path] = Circle(
                blank.shape[1] - 1 - x, y, np.sqrt(diameter_mm / 2 * np.clip(depth, 0, 0.4 * diameter_mm)) * px_per_mm
            )
    elif table := next((x for x in (paths[0].parent / "annotate.csv", root / "annotate.csv") if x.exists()), None):
        circles = {path: Circle(*row) for path, row in _rows(table, ("center_x", "center_y", "radius"), paths).items()}
    blank = blank if background else np.median(list(images.values())[:200], axis=0).astype(np.uint8)
    return BallPresses(images, circles, blank, diameter_mm, px_per_mm)
