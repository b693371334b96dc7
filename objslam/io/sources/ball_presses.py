"""Reading tactile images, and ball presses with whatever is known about them."""

from pathlib import Path, PureWindowsPath

import numpy as np

from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.folder import COLOUR_SUFFIXES, images_in
from objslam.io.sources.images import read_colour
from objslam.io.sources.names import child
from objslam.io.sources.records import Column, read_records
from objslam.perception.touch.calibration import BallPresses
from objslam.perception.touch.circles import Circle
from objslam.perception.touch.feeling import Load

METADATA = "annotations/metadata.json"
FEWEST_FOR_MEDIAN = 6


def _py3dcal_root(path: Path) -> Path | None:
    """The data set that is at that path, or that holds that image. It need not have been annotated."""
    root = path.absolute().parents[1] if path.is_file() and len(path.absolute().parents) > 1 else path
    return root if (root / "probe_images").is_dir() and (root / "blank_images").is_dir() else None


def is_py3dcal(image: Path) -> bool:
    return _py3dcal_root(image) is not None


def read_tactile(path: Path) -> Array:
    """As the sensor gives it. py3DCal mirrors its files, and swaps red and blue in a DIGIT's, which are upright."""
    image = read_colour(path)
    if not is_py3dcal(path):
        return image
    return np.ascontiguousarray(image[:, ::-1, :: -1 if image.shape[0] > image.shape[1] else 1])


def image_paths(path: Path) -> list[Path]:
    """One image, a folder of them, or a py3DCal data set."""
    folder = path / "probe_images" if _py3dcal_root(path) else path
    paths = [path] if path.is_file() else list(images_in(folder, COLOUR_SUFFIXES).values())
    if not paths:
        raise InputError(f"{path}: holds no images; name a folder of PNG or JPEG files")
    return paths


def frames_in(folder: Path) -> list[Path]:
    """A folder's images, but for its background."""
    if not (paths := [path for path in image_paths(folder) if path.stem.lower() != "background"]):
        raise InputError(f"{folder}: holds nothing but a background; name a folder of frames")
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


def _py3dcal_scale(root: Path) -> tuple[float, float]:
    try:
        facts = read_json(root / METADATA, "restore it")
        return 2 * float(facts["probe_radius_mm"]), float(facts["px_per_mm"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{root / METADATA}: needs px_per_mm and probe_radius_mm; restore it") from error


def read_ball_presses(
    folder: Path, background: Path | None, diameter_mm: float | None, px_per_mm: float | None
) -> BallPresses:
    """A py3DCal data set supplies whatever is left out. Without a background, the presses' median is used."""
    if (presses := child(folder, "presses")).is_dir() and not _py3dcal_root(folder):
        folder = presses
    paths = [each for each in frames_in(folder) if not (background and each.resolve() == background.resolve())]
    if not paths:
        raise InputError(f"{folder}: holds nothing but the background; name a folder of presses")
    root, circles = paths[0].absolute().parent.parent, {}
    if is_py3dcal(paths[0]):
        background = background or root / "blank_images/blank.png"
        if (root / METADATA).exists():
            stated = _py3dcal_scale(root)
            diameter_mm, px_per_mm = diameter_mm or stated[0], px_per_mm or stated[1]
    near = (paths[0].parent, root) if paths[0].parent.name.lower() == "presses" else (paths[0].parent,)
    beside = (x for each in near for x in sorted(each.glob("*")) if x.stem.lower() == "background")
    background = background or next((x for x in beside if x.suffix.lower() in COLOUR_SUFFIXES), None)
    if not diameter_mm or not px_per_mm:
        raise InputError(f"{folder}: give the ball's --ball-diameter-mm and the sensor's --px-per-mm")
    if not background and len(paths) < FEWEST_FOR_MEDIAN:
        raise InputError(f"{folder}: {len(paths)} presses are too few to show the untouched gel; give --background")
    images = {path: read_tactile(path) for path in paths}
    blank, first = read_tactile(background) if background else images[paths[0]], background or paths[0]
    if odd := [path for path, image in images.items() if image.shape != blank.shape]:
        sizes = [f"{x.shape[1]}x{x.shape[0]}" for x in (blank, images[odd[0]])]
        raise InputError(
            f"{first}: is {sizes[0]}, but {odd[0].name} is {sizes[1]}; take the background and presses at one size"
        )
    if is_py3dcal(paths[0]):
        table, columns = root / "annotations/annotations.csv", ("x_px", "y_px", "penetration_depth_mm")
        for path, (x, y, depth) in _rows(table, columns, paths).items() if table.exists() else ():
            # Hertz's radius of contact.
            circles[path] = Circle(
                blank.shape[1] - 1 - x, y, np.sqrt(diameter_mm / 2 * np.clip(depth, 0, 0.4 * diameter_mm)) * px_per_mm
            )
    elif given := next((x for x in (paths[0].parent / "annotate.csv", root / "annotate.csv") if x.exists()), None):
        circles = {path: Circle(*row) for path, row in _rows(given, ("center_x", "center_y", "radius"), paths).items()}
    blank = blank if background else np.median(list(images.values())[:200], axis=0).astype(np.uint8)
    return BallPresses(images, circles, blank, diameter_mm, px_per_mm)


def read_loads(path: Path) -> list[Load]:
    """A table of images, by their paths from it, and the newtons on the gel in each."""
    newtons = {"n": 1.0, "mn": 1e-3, "g": 9.81e-3, "gf": 9.81e-3, "kg": 9.81, "kgf": 9.81}
    columns = [Column("image", aliases=("img_name", "file")), Column("normal", scales=newtons, aliases=("load",))]
    columns.append(Column("shear", required=False, scales=newtons))
    loads = []
    for row in read_records(path, columns, "give the columns image, normal and, if you like, shear, in newtons")[1]:
        image = path.parent / row.cells.get("image", "").replace("\\", "/")
        shear = row.numbers("shear")[0] if row.cells.get("shear") else None
        loads.append(Load(str(image), read_tactile(image), row.numbers("normal")[0], shear))
    if not loads:
        raise InputError(f"{path}: has no rows; add one for each image")
    return loads
