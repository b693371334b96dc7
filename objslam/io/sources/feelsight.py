"""One log of NeuralFeels' FeelSight data sets: fixed cameras around an Allegro hand with four DIGITs."""

import threading
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from objslam.core.contact import DEFAULT_SIGMA
from objslam.core.frame import Frame, Masks
from objslam.core.sensor import SensorModel
from objslam.errors import CorruptFrameError, InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.rig import Lens, Rig
from objslam.geometry.transforms import invert, rigid
from objslam.io.sources.frame_clock import FrameClock
from objslam.io.sources.images import check_size, read_colour
from objslam.io.sources.inert_pickle import plain, read_pickle
from objslam.io.sources.joints import JointLog
from objslam.io.sources.poses import PoseLog
from objslam.io.sources.source import Source

if TYPE_CHECKING:
    from objslam.io.sources.hand import Hand
    from objslam.io.sources.tactile import OpenFinger

DATA, MAIN_CAMERA = "data.pkl", "front-left"
T_OPENGL_CAMERA = np.diag([1.0, -1.0, -1.0, 1.0])
TIPS = {"index": "link_3.0_tip", "middle": "link_7.0_tip", "ring": "link_11.0_tip", "thumb": "link_15.0_tip"}
URDF_ORDER = np.r_[8:12, 4:8, 0:4, 12:16]  # the log has the index and ring fingers the other way round
# A DIGIT's own camera, with OpenGL's axes, against its fingertip link; and its gel before that camera.
T_LENS_TIP = rigid(np.array([[0.0, -1, 0], [0, 0, 1], [-1, 0, 0]]), (0.000021, -0.017545, -0.002132))
T_TIP_GEL = invert(T_LENS_TIP) @ T_OPENGL_CAMERA @ rigid(None, (0, 0, 0.022))
OBJECT_GREY, BACKGROUND_IMAGES = 191, 31  # the segmentation has the hand at half white


def log_of(path: Path) -> Path | None:
    """The log's folder, if the path is one or one of its cameras."""
    return next((x for x in (path, path.parent.parent) if (x / DATA).is_file() and (x / "realsense").is_dir()), None)


class FeelSight(Source):
    """The frames of one camera: the one that the path names, or the front left."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._log = log = log_of(path) or path
        self._data, cameras = (
            read_pickle(log / DATA),
            sorted(x.name for x in (log / "realsense").iterdir() if x.is_dir()),
        )
        name = path.name if path != log else MAIN_CAMERA if MAIN_CAMERA in cameras or not cameras else cameras[0]
        self._folder, self._sensor = log / "realsense" / name, SensorModel(name, "fixed")
        self.times = times = self._array("time").ravel()
        if not len(times) or (np.diff(times) <= 0).any():
            raise InputError(f"{log / DATA}: its times do not rise; download it again")
        self.count, self.clock, self.has_masks = len(times), FrameClock(times), (self._folder / "seg").is_dir()
        fx, fy, cx, cy, width, height = (
            self._array("realsense", name, "intrinsics", x).item() for x in ["fx", "fy", "cx", "cy", "w", "h"]
        )
        check_size(log / DATA, (int(width), int(height)))
        camera, listed = Camera(fx, fy, cx, cy, int(width), int(height)), self._data["realsense"][name]["intrinsics"]
        bend = tuple(
            self._array("realsense", name, "intrinsics", x).item() if x in listed else 0.0
            for x in ("k1", "k2", "p1", "p2", "k3")
        )
        self._rig = Rig(lens := Lens(camera, bend) if any(bend) else Lens(camera), lens, np.eye(4))
        self._T_world_camera = self._array("realsense", name, "pose", shape=(-1, 4, 4))[0] @ T_OPENGL_CAMERA

    def own_poses(self, format_name: str, base_frame: str | None, tool_frame: str | None) -> PoseLog:
        assert self.times is not None
        return PoseLog(str(self._log / DATA), self.times, [self._T_world_camera] * len(self.times))

    def object_poses(self) -> PoseLog:
        """The data set's truth, for scoring."""
        return PoseLog(str(self._log / DATA), *self._timed(self._array("object", "pose", shape=(-1, 4, 4))))

    def hand(self, urdf: Path | str) -> "Hand":
        from objslam.io.sources.hand import Hand

        positions = self._array("allegro", "joint_state", shape=(-1, len(URDF_ORDER)))[:, URDF_ORDER]
        base = self._array("allegro", "base_pose", shape=(-1, 4, 4))[0]
        return Hand(urdf, JointLog(str(self._log / DATA), *self._timed(positions)), base)

    def fingers(self, hand: "Hand", sensor_file: Path) -> list["OpenFinger"]:
        """One calibration serves all four gels, each with the median of its images as its background."""
        from objslam.io.sources.tactile import OpenFinger
        from objslam.perception.touch.sensor import TactileSensor
        from objslam.perception.touch.shading import Background

        def images(finger: str, sensor: TactileSensor, indices: range) -> Iterator[Array]:
            paths = (self._log / "allegro" / finger / "image" / f"{index}.jpg" for index in indices)
            return (sensor.check(read_colour(path), path) for path in paths)

        assert self.times is not None
        fingers, every, stop = [], range(len(self.times)), threading.Event()
        for finger, tip in TIPS.items():
            sensor = TactileSensor.load(sensor_file)
            some = list(images(finger, sensor, every[:: len(every) // BACKGROUND_IMAGES + 1]))
            sensor.background = Background(np.median(some, axis=0).astype(np.uint8))
            frames = zip(self.times.tolist(), images(finger, sensor, every), strict=True)
            fingers.append(OpenFinger(sensor, frames, hand.link(tip), T_TIP_GEL, 2 * DEFAULT_SIGMA, False, stop))
        return fingers

    def frames(self) -> Iterator[Frame]:
        assert self.times is not None
        rig = self._rig
        for index, (time, depth) in enumerate(zip(self.times.tolist(), self._depths(), strict=False)):
            try:
                colour = read_colour(path := self._folder / "image" / f"{index}.jpg")
                if not colour.shape[:2] == depth.shape == (rig.camera.height, rig.camera.width):
                    raise InputError(
                        f"{path}: differs in size from its depth or its intrinsics; download the log again"
                    )
                frame = Frame(time, rig.colour(colour), rig.depth(depth), rig.camera, sensor=self._sensor)
                if self.has_masks:
                    own = read_colour(self._folder / "seg" / path.name)[..., 0] > OBJECT_GREY
                    frame = replace(frame, masks=Masks(rig.depth(own.view(np.uint8))))
            except CorruptFrameError as error:
                self.skipped.append(str(error))
            else:
                yield frame

    def _depths(self) -> Iterator[Array]:
        """One at a time, since all of them take a gigabyte. They are negative, as OpenGL's z is."""
        try:
            with zipfile.ZipFile(path := self._folder / "depth.npz") as archive, archive.open("depth.npy") as file:
                scale = np.lib.format.read_array(archive.open("depth_scale.npy"), allow_pickle=False).item()
                is_short = np.lib.format.read_magic(file) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
                (count, height, width), in_columns, dtype = header(file)
                if in_columns or dtype.kind not in "iuf":
                    raise ValueError("not rows of numbers")
                check_size(path, (width, height))
                for _ in range(count):
                    image = np.frombuffer(file.read(height * width * dtype.itemsize), dtype).reshape(height, width)
                    yield np.nan_to_num(np.abs(image.astype(np.float32) * np.float32(scale)), posinf=0)
        except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: not FeelSight's depth and depth_scale ({error}); download it again") from error

    def _timed(self, rows: Array) -> tuple[Array, Any]:
        assert self.times is not None
        return self.times[: len(rows)], rows[: len(self.times)]

    def _array(self, *keys: str, shape: tuple[int, ...] = (-1,)) -> Array:
        try:
            value = self._data
            for key in keys:
                value = value[key]
            if not np.isfinite(numbers := np.array(plain(value), float).reshape(shape)).all() or not numbers.size:
                raise ValueError("not numbers")
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{self._log / DATA}: has no usable {'/'.join(keys)}; name a FeelSight log") from error
        return numbers
