"""A recording whose frames are image files, whatever the layout that lists them."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame, Masks, Timing
from objslam.core.sensor import SensorModel
from objslam.errors import CorruptFrameError, InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.rig import Lens, Rig
from objslam.io.sources.frame_clock import FrameClock
from objslam.io.sources.images import read_colour, read_depth, read_masks
from objslam.io.sources.intrinsics import Intrinsics, check_camera
from objslam.io.sources.names import child
from objslam.io.sources.poses import Poses, read_poses
from objslam.io.sources.source import AssumedUnit, Source, assumed_unit

READ_AHEAD = 4
PROBES = 5


class FrameFiles(NamedTuple):
    time: float
    colour: Path
    depth: Path | None  # None where the recorder dropped it
    masks: Path | None = None
    timing: Timing = Timing()
    camera: tuple[Camera, SensorModel] | None = None  # if it has its own, whose images have no distortion


class Listing(NamedTuple):
    frames: list[FrameFiles]
    depth_unit: float
    K: Array | None = None
    clock: FrameClock | None = None
    unit_is_known: bool = False


class Recording(Source):
    poses_are_the_cameras = False

    def __init__(
        self,
        path: Path,
        listing: Listing,
        intrinsics: Intrinsics,
        K_file: Path,
        depth_unit: float | None,
        as_written: bool = False,
    ) -> None:
        """What this program wrote itself is read `as_written`: nothing in it is doubted or tidied."""
        super().__init__(path)
        self.files, self.depth_unit, self._as_written = listing.frames, depth_unit or listing.depth_unit, as_written
        self.count, self.times = len(self.files), np.array([files.time for files in self.files])
        self.clock = listing.clock or FrameClock(self.times)
        self.has_masks = any(files.masks for files in self.files)
        probes = self._probe()
        self.camera = Camera.from_matrix(intrinsics.K, *probes[0][1].shape[::-1])
        if not as_written:
            check_camera(K_file, self.camera, intrinsics.size)
        self._lens = (
            Lens(self.camera) if intrinsics.distortion is None else Lens(self.camera, tuple(intrinsics.distortion))
        )
        self._rig = Rig(self._lens, self._lens, np.eye(4))
        if depth_unit is None:
            assumed = self._checked_unit(probes)
            self.assumed_unit = None if listing.unit_is_known else assumed

    def __len__(self) -> int:
        return len(self.files)

    def own_poses(self, format_name: str, base_frame: str | None, tool_frame: str | None) -> Poses | None:
        return read_poses(path, format_name, self.clock) if (path := child(self.path, "poses.txt")).exists() else None

    def frames(self) -> Iterator[Frame]:
        with ThreadPoolExecutor(1) as reader:
            pending = deque(reader.submit(self.read, files) for files in self.files[:READ_AHEAD])
            for ahead in range(READ_AHEAD, len(self) + READ_AHEAD):
                pending.extend(reader.submit(self.read, files) for files in self.files[ahead : ahead + 1])
                try:
                    yield pending.popleft().result()
                except CorruptFrameError as error:
                    self.skipped.append(str(error))

    def read(self, files: FrameFiles) -> Frame:
        if files.depth is None:
            raise CorruptFrameError(f"{files.colour}: no depth image was recorded at its time")
        camera, sensor = files.camera or (self.camera, SensorModel())
        size = (camera.height, camera.width)
        colour, depth = read_colour(files.colour), read_depth(files.depth, self.depth_unit)
        masks = Masks(np.zeros(size, np.uint8)) if self.has_masks else None
        images = [(files.depth, depth), (files.colour, colour)]
        if files.masks:
            masks = read_masks(files.masks, self._as_written)
            images.append((files.masks, masks.labels))
        for path, image in images:
            if image.shape[:2] != size:
                other = "its camera" if files.camera else "the first depth image"
                raise InputError(
                    f"{path}: is {image.shape[1]}x{image.shape[0]}, but {other} is {size[1]}x{size[0]};"
                    " save colour, depth and masks aligned, at one size"
                )
        if files.camera:
            return Frame(files.time, colour, depth, camera, masks, sensor=sensor)
        if masks:
            masks = Masks(self._rig.depth(masks.labels), masks.categories)
        return Frame(
            files.time, self._rig.colour(colour), self._rig.depth(depth), self.camera, masks, timing=files.timing
        )

    def as_saved(self, labels: Array) -> Array:
        """A label image of an undistorted frame, on the pixels of the frame's files."""
        if not any(self._lens.distortion):
            return labels
        K, bend = self.camera.matrix, np.array(self._lens.distortion)
        places = cv2.initInverseRectificationMap(K, bend, None, K, self.camera[4:], cv2.CV_32FC1)
        return cv2.remap(labels.astype(np.uint16), *places, cv2.INTER_NEAREST)

    def _probe(self) -> list[tuple[FrameFiles, Array]]:
        """A few readable depth images from across the recording."""
        listed = [(files, files.depth) for files in self.files if files.depth]
        probes, problem = [], f"{self.path}: no depth image is at the time of a colour image; check the timestamps"
        for files, path in listed[:: -(-len(self) // PROBES)]:
            try:
                probes.append((files, read_depth(path, self.depth_unit)))
            except CorruptFrameError as error:
                problem = str(error)
        if not probes:
            raise InputError(problem)
        return probes

    def _checked_unit(self, probes: list[tuple[FrameFiles, Array]]) -> AssumedUnit:
        masked = []
        for files, depth in probes:
            with suppress(InputError):  # it is reported when its frame is reached
                if files.masks and (labels := read_masks(files.masks).labels).shape == depth.shape:
                    masked.append(depth * (labels > 0))
        return assumed_unit(probes[0][0].depth, [depth for _, depth in probes], self.depth_unit, masked)
