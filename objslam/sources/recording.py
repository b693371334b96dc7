"""A recording whose frames are image files, whatever the layout that lists them."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.errors import CorruptFrameError, InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.model.frame import Frame, Masks, Timing
from objslam.sources.images import read_colour, read_depth, read_masks
from objslam.sources.tables import PoseLog

READ_AHEAD = 4
PROBES = 5
MIN_FAR_DEPTH, MAX_NEAR_DEPTH = 0.12, 2.0  # what a camera over a table can plausibly see, in metres


class FrameFiles(NamedTuple):
    time: float
    colour: Path
    depth: Path | None  # None where the recorder dropped it
    masks: Path | None = None
    timing: Timing = Timing()


class Listing(NamedTuple):
    frames: list[FrameFiles]
    depth_unit: float
    K: Array | None = None


class Recording:
    """Iterate over it for frames. Corrupt ones are left out, and `skipped` says why."""

    def __init__(
        self, path: Path, listing: Listing, K: Array, K_file: Path, poses: PoseLog | None, depth_unit: float | None
    ) -> None:
        if depth_unit is not None and not 0 < depth_unit <= 1:
            raise InputError(f"--depth-unit {depth_unit}: give the metres in one count, such as 0.001")
        self.path, self.files, self.poses = path, listing.frames, poses
        self.depth_unit = depth_unit or listing.depth_unit
        self.has_masks = any(files.masks for files in self.files)
        self.skipped: list[str] = []
        probes = self._probe()
        self.camera = Camera.from_matrix(K, *probes[0][1].shape[::-1])
        self._check_camera(K_file)
        if depth_unit is None:
            self._check_depth_unit(probes)
        if poses is not None and all(poses.at(files.time) is None for files in self.files):
            raise InputError(
                f"{poses.path}: no pose is at the time of a frame (poses {poses.times[0]:.3f} to {poses.times[-1]:.3f}"
                f" s, frames {self.files[0].time:.3f} to {self.files[-1].time:.3f} s); use one clock, or give the"
                " frames' times in timestamps.txt"
            )

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[Frame]:
        self.skipped = []
        with ThreadPoolExecutor(1) as reader:
            pending = deque(reader.submit(self.read, files) for files in self.files[:READ_AHEAD])
            for ahead in range(READ_AHEAD, len(self) + READ_AHEAD):
                pending.extend(reader.submit(self.read, files) for files in self.files[ahead : ahead + 1])
                try:
                    yield pending.popleft().result()
                except CorruptFrameError as error:
                    self.skipped.append(str(error))
        if len(self.skipped) == len(self):
            raise InputError(self.skipped[0])

    def with_detector(self, config: Config) -> Config:
        """The settings with their detector decided: the recording's masks if it has them, else the shipped network."""
        if config.detector == "masks" and not self.has_masks:
            raise InputError(f"{self.path / 'masks'}: holds no masks; add them, or use --detector maskrcnn")
        default = "masks" if self.has_masks and config.detector_weights is None else "maskrcnn"
        return config.model_copy(update={"detector": config.detector or default})

    def read(self, files: FrameFiles) -> Frame:
        if files.depth is None:
            raise CorruptFrameError(f"{files.colour}: no depth image was recorded at its time")
        size = (self.camera.height, self.camera.width)
        colour, depth = read_colour(files.colour), read_depth(files.depth, self.depth_unit)
        masks = Masks(np.zeros(size, np.uint8)) if self.has_masks else None
        images = [(files.depth, depth), (files.colour, colour)]
        if files.masks:
            masks = read_masks(files.masks)
            images.append((files.masks, masks.labels))
        for path, image in images:
            if image.shape[:2] != size:
                raise InputError(
                    f"{path}: is {image.shape[1]}x{image.shape[0]}, but the first depth image is {size[1]}x{size[0]};"
                    " save colour, depth and masks aligned, at one size"
                )
        pose = self.poses.at(files.time) if self.poses else None
        return Frame(files.time, colour, depth, self.camera, masks, pose, files.timing)

    def _probe(self) -> list[tuple[Path, Array]]:
        """A few readable depth images from across the recording."""
        paths = [files.depth for files in self.files if files.depth]
        probes, problem = [], f"{self.path}: no depth image is at the time of a colour image; check the timestamps"
        for path in paths[:: -(-len(self) // PROBES)]:
            try:
                probes.append((path, read_depth(path, self.depth_unit)))
            except CorruptFrameError as error:
                problem = str(error)
        if not probes:
            raise InputError(problem)
        return probes

    def _check_camera(self, K_file: Path) -> None:
        fx, fy, cx, cy, width, height = self.camera
        if not (0.3 < cx / width < 0.7 and 0.3 < cy / height < 0.7 and 0.2 < fx / width < 10 and 0.5 < fx / fy < 2):
            raise InputError(
                f"{K_file}: focal length {fx:g}, {fy:g} and centre {cx:g}, {cy:g} do not suit {width}x{height} images;"
                " give the intrinsics in pixels at that size"
            )

    def _check_depth_unit(self, probes: list[tuple[Path, Array]]) -> None:
        ranges = [
            np.percentile(seen, [10, 90]) for _, depth in probes if len(seen := depth[::4, ::4][depth[::4, ::4] > 0])
        ]
        near, far = np.median(ranges, axis=0) if ranges else (0, 1)
        if near > MAX_NEAR_DEPTH or far < MIN_FAR_DEPTH:
            raise InputError(
                f"{probes[0][0]}: at {self.depth_unit:g} m a count the scene lies {near:.3g} to {far:.3g} m away, which"
                " is implausible; give the metres in one count with --depth-unit (D405: 0.0001, TUM: 0.0002)"
            )
