"""Cameras and recordings: recognising, reading and writing them."""

from pathlib import Path

import numpy as np

from objslam.errors import InputError
from objslam.io.sources.bop import BopScene
from objslam.io.sources.feelsight import FeelSight, log_of
from objslam.io.sources.folder import depth_files, list_folder
from objslam.io.sources.hand_eye import Mounted
from objslam.io.sources.intrinsics import Intrinsics, intrinsics_file, read_intrinsics
from objslam.io.sources.names import child
from objslam.io.sources.poses import PoseLog, Poses
from objslam.io.sources.recording import Recording
from objslam.io.sources.robot import Robot
from objslam.io.sources.source import Source
from objslam.io.sources.tum import list_tum

BAG_SUFFIXES = (".bag", ".db3", ".mcap")
Topics = tuple[str | None, str | None]  # colour and depth


def open_recording(
    path: Path | str,
    poses: Path | str | Poses | Robot | None = None,
    intrinsics: Path | str | None = None,
    depth_unit: float | None = None,
    topics: Topics = (None, None),
) -> Source:
    """Open a folder, a TUM or BOP scene, a RealSense recording or a bag. The options replace what it says itself."""
    return _with_poses(open_images(Path(path), intrinsics, depth_unit, topics), poses)


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").exists() or (path.is_file() and path.suffix.lower() in BAG_SUFFIXES)


def is_recording(path: Path) -> bool:
    marked = child(path, "depth", "rgb.txt", "scene_camera.json", "metadata.yaml").exists()
    return path.suffix.lower() in BAG_SUFFIXES or marked or bool(depth_files(path))


def open_folder(path: Path | str, depth_unit: float | None = None) -> Recording:
    """A recording whose frames can be read in any order. With its unit it is one of this program's, and read as is."""
    recording = _listed(Path(path), None, depth_unit, as_written=depth_unit is not None)
    _with_poses(recording, None)
    return recording


def open_camera(serial: str | None = None, poses: Path | str | Poses | Robot | None = None) -> Source:
    from objslam.io.sources.realsense_camera import RealSenseCamera

    return _with_poses(RealSenseCamera(serial), poses)


def open_images(path: Path, intrinsics: Path | str | None, depth_unit: float | None, topics: Topics) -> Source:
    """A recording without its poses."""
    if depth_unit is not None and not 0 < depth_unit <= 1:
        raise InputError(f"--depth-unit {depth_unit}: give the metres in one count, such as 0.001")
    if (path / "scene_camera.json").exists() or log_of(path):
        if intrinsics or depth_unit:
            raise InputError(f"{path}: holds its own intrinsics and depth unit; leave those options out")
        return FeelSight(path) if log_of(path) else BopScene(path)
    if not is_bag(path):
        return _listed(path, intrinsics, depth_unit)
    if intrinsics:
        raise InputError(f"{path}: holds its own intrinsics; leave out --intrinsics")
    from objslam.io.sources.bags import Bag, is_from_sdk
    from objslam.io.sources.realsense import RealSenseRecording

    return RealSenseRecording(path, depth_unit) if is_from_sdk(path) else Bag(path, topics, depth_unit)


def _listed(path: Path, intrinsics: Path | str | None, depth_unit: float | None, as_written: bool = False) -> Recording:
    if not path.is_dir():
        raise InputError(
            f"{path}: no such folder or bag; name a folder with rgb/, depth/ and cam_K.txt, a TUM sequence, or a .db3,"
            " .bag or .mcap file"
        )
    listing = list_tum(path) if child(path, "rgb.txt").exists() else list_folder(path)
    K_file = Path(intrinsics or intrinsics_file(path))
    if listing.K is not None and not intrinsics and not K_file.exists():
        return Recording(path, listing, Intrinsics(listing.K), K_file, depth_unit)
    return Recording(path, listing, read_intrinsics(K_file), K_file, depth_unit, as_written)


def _with_poses(source: Source, poses: Path | str | Poses | Robot | None) -> Source:
    source.poses = found = (poses if isinstance(poses, Robot) else Robot(poses)).camera_poses(source)
    log = found.tool if isinstance(found, Mounted) else found
    times = np.empty(0) if source.times is None else source.times
    if found and isinstance(log, PoseLog) and len(times) and all(found.at(time) is None for time in times):
        raise InputError(
            f"{log.name}: no pose is at the time of a frame (poses {log.times[0]:.3f} to {log.times[-1]:.3f} s, frames"
            f" {times[0]:.3f} to {times[-1]:.3f} s); use one clock, or give the frames' times in timestamps.txt"
        )
    return source
