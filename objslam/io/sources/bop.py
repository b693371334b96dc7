"""BOP data sets and their results files. Of scene_gt.json, only `read_truth` reads more than obj_id."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from objslam.core.files import replacing_file
from objslam.core.frame import Frame, Masks
from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.transforms import invert, orthonormalised, rigid
from objslam.io.sources.frame_clock import FRAME_RATE, FrameClock
from objslam.io.sources.images import read_colour, read_depth, read_masks
from objslam.io.sources.poses import PoseLog, Poses
from objslam.io.sources.records import Column, read_records
from objslam.io.sources.source import Source

MM = 0.001
CURE = "restore it from the BOP data set"
COLUMNS = ("scene_id", "im_id", "obj_id", "score", "R", "t", "time")


class Row(NamedTuple):
    """Of a results file."""

    scene: int
    image: int
    obj_id: int
    score: float
    T_camera_mesh: Array
    seconds: float = -1  # for the whole image


def _transform(R: Iterable[object], t: Iterable[object]) -> Array:
    return rigid(np.array(R, float).reshape(3, 3), np.array(t, float).reshape(3) * MM)


class BopScene(Source):
    """One folder of a split. As a source its frames are 1/30 s apart for each step of their ids."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._cameras = self._by_image("scene_camera.json")
        self._listed = self._by_image("scene_gt.json") if (path / "scene_gt.json").exists() else {}
        self.images = sorted(self._cameras)
        self.count, self.times = len(self.images), np.array(self.images) / FRAME_RATE
        self.clock = FrameClock(self.times, numbers=np.array(self.images))
        self.has_masks = bool(self._listed) and (path / "mask_visib").is_dir()

    def _by_image(self, name: str) -> dict[int, Any]:
        try:
            return {int(image): entry for image, entry in read_json(self.path / name, CURE).items()}
        except (ValueError, AttributeError) as error:
            raise InputError(f"{self.path / name}: is not keyed by image ids; restore it") from error

    def read(self, image: int) -> Frame:
        try:
            K, unit = np.reshape(self._cameras[image]["cam_K"], (3, 3)), self._cameras[image]["depth_scale"] * MM
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f"{self.path / 'scene_camera.json'}: image {image} needs cam_K and depth_scale") from error
        depth = read_depth(self._file(["depth"], image), unit)
        colour = read_colour(self._file(["rgb", "gray"], image))
        return Frame(image / FRAME_RATE, colour, depth, Camera.from_matrix(K, *depth.shape[::-1]))

    def _file(self, folders: list[str], image: int) -> Path:
        paths = [self.path / folder / f"{image:06d}.{suffix}" for folder in folders for suffix in ("png", "jpg", "tif")]
        return next((path for path in paths if path.exists()), paths[0])

    def obj_ids(self, image: int) -> list[int]:
        try:
            return [int(entry["obj_id"]) for entry in self._listed.get(image, [])]
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f"{self.path / 'scene_gt.json'}: each entry of image {image} needs obj_id") from error

    def mask(self, image: int, index: int) -> Array:
        return read_masks(self.path / "mask_visib" / f"{image:06d}_{index:06d}.png").labels > 0

    @cached_property
    def _facts(self) -> dict[int, Any] | None:
        return self._by_image("scene_gt_info.json") if (self.path / "scene_gt_info.json").exists() else None

    def visible_shares(self, image: int) -> list[float] | None:
        """Of each of `obj_ids`; None if the scene does not say."""
        if self._facts is None:
            return None
        try:
            return [float(self._facts[image][index]["visib_fract"]) for index in range(len(self.obj_ids(image)))]
        except (LookupError, ValueError, TypeError) as error:
            raise InputError(
                f"{self.path / 'scene_gt_info.json'}: image {image} lacks a visib_fract; {CURE}"
            ) from error

    def read_truth(self, image: int) -> list[Array]:
        """`T_camera_mesh` of each of `obj_ids`, for evaluation."""
        try:
            return [_transform(entry["cam_R_m2c"], entry["cam_t_m2c"]) for entry in self._listed.get(image, [])]
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f"{self.path / 'scene_gt.json'}: image {image} has no true poses to score by") from error

    def own_poses(self, format_name: str, base_frame: str | None, tool_frame: str | None) -> Poses | None:
        cameras = [self._cameras[image] for image in self.images]
        if self.times is None or not all("cam_R_w2c" in each and "cam_t_w2c" in each for each in cameras):
            return None
        poses = [invert(_transform(each["cam_R_w2c"], each["cam_t_w2c"])) for each in cameras]
        return PoseLog(str(self.path / "scene_camera.json"), self.times, poses)

    def frames(self) -> Iterator[Frame]:
        for image in self.images:
            frame = self.read(image)
            labels = np.zeros(frame.depth.shape, np.uint16)
            for index in range(len(self.obj_ids(image)) * self.has_masks):
                labels[self.mask(image, index)] = index + 1
            yield Frame(frame.time, frame.colour, frame.depth, frame.camera, Masks(labels) if self.has_masks else None)


def scenes(dataset: Path, split: str = "test") -> dict[int, BopScene]:
    found = {
        int(path.parent.name): BopScene(path.parent)
        for path in sorted((dataset / split).glob("[0-9]*/scene_camera.json"))
        if path.parent.name.isdigit()
    }
    if not found:
        splits = sorted({path.parents[1].name for path in dataset.glob("*/*/scene_camera.json")})
        cure = f"use --split {' or '.join(splits)}" if splits else f"name a BOP data set, with models/ and {split}/"
        raise InputError(f"{dataset / split}: holds no scenes; {cure}")
    return found


def _listed_counts(path: Path) -> Counter[tuple[int, ...]]:
    try:
        keys = "scene_id", "im_id", "obj_id"
        return Counter({tuple(int(x[key]) for key in keys): int(x["inst_count"]) for x in read_json(path, CURE)})
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path}: each target needs a scene_id, im_id, obj_id and inst_count; {CURE}") from error


def _most_visible(scene: BopScene, image: int, counts: dict[int, int]) -> list[int]:
    obj_ids, shares = scene.obj_ids(image), scene.visible_shares(image)
    listed = [index for index, obj_id in enumerate(obj_ids) if counts[obj_id]]
    listed.sort(key=lambda index: shares[index] if shares else scene.mask(image, index).sum(), reverse=True)
    ranks = [[obj_ids[other] for other in listed[:n]].count(obj_ids[index]) for n, index in enumerate(listed)]
    return [index for index, rank in zip(listed, ranks, strict=True) if rank < counts[obj_ids[index]]]


def targets(dataset: Path, split: str, min_visible: float = 0) -> Iterator[tuple[int, BopScene, int, list[int]]]:
    """Each image to solve: its scene's number, the scene, its id, and the places of its targets in its list.

    The challenge's list counts the most visible instances of each object. Without one, `min_visible` decides.
    """
    path = dataset / "test_targets_bop19.json"
    counts = _listed_counts(path) if split.startswith("test") and path.exists() else None
    for number, scene in scenes(dataset, split).items():
        if not scene.has_masks:
            raise InputError(f"{scene.path}: needs mask_visib/ and scene_gt.json, which say what to look for and where")
        for image in scene.images:
            obj_ids = scene.obj_ids(image)
            if counts is not None:
                wanted = _most_visible(scene, image, {obj_id: counts[number, image, obj_id] for obj_id in obj_ids})
            else:
                shares = scene.visible_shares(image) if min_visible else None
                wanted = [index for index in range(len(obj_ids)) if shares is None or shares[index] >= min_visible]
            if wanted:
                yield number, scene, image, wanted


def model_path(dataset: Path, obj_id: int, folders: tuple[str, ...] = ("models", "models_cad")) -> Path:
    paths = [dataset / folder / f"obj_{obj_id:06d}.ply" for folder in folders]
    return next((path for path in paths if path.exists()), paths[0])


def read_results(path: Path) -> list[Row]:
    rows, columns = [], [*(Column(name.lower()) for name in COLUMNS[:5]), Column("t", scales={"mm": 1, "m": 1000})]
    for record in read_records(path, columns, f"give BOP's header {','.join(COLUMNS)}, and its columns")[1]:
        scene, image, obj_id = map(record.whole_number, COLUMNS[:3])
        T = _transform(record.numbers("r", 9), record.numbers("t", 3))
        if not np.allclose(T[:3, :3] @ T[:3, :3].T, np.eye(3), atol=0.02) or np.linalg.det(T) < 0:
            raise InputError(f"{path}: line {record.line}: R is not a rotation; correct it")
        rows.append(Row(scene, image, obj_id, record.numbers("score")[0], orthonormalised(T)))
    return rows


def write_results(path: Path, rows: list[Row]) -> None:
    with replacing_file(path) as partial, partial.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for *ids, score, T, seconds in rows:
            R, t = (" ".join(f"{x:.8g}" for x in each) for each in (T[:3, :3].ravel(), T[:3, 3] / MM))
            writer.writerow([*ids, f"{score:.4f}", R, t, f"{seconds:.4f}"])
