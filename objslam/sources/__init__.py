"""Recordings: recognising, reading and writing them."""

from pathlib import Path

from objslam.errors import InputError
from objslam.sources.folder import list_folder
from objslam.sources.recording import Recording
from objslam.sources.tables import read_intrinsics, read_poses
from objslam.sources.tum import list_tum


def open_recording(
    path: Path | str,
    poses: Path | str | None = None,
    intrinsics: Path | str | None = None,
    depth_unit: float | None = None,
) -> Recording:
    """Open a folder source or a TUM RGB-D sequence. The options replace what the recording itself says."""
    path = Path(path)
    if not path.is_dir():
        raise InputError(f"{path}: no such folder; name one that holds rgb/, depth/ and cam_K.txt, or a TUM sequence")
    listing = list_tum(path) if (path / "rgb.txt").exists() else list_folder(path)
    K_file = Path(intrinsics or path / "cam_K.txt")
    K = listing.K if listing.K is not None and not intrinsics and not K_file.exists() else read_intrinsics(K_file)
    pose_file = Path(poses or path / "poses.txt")
    log = read_poses(pose_file) if poses or pose_file.exists() else None
    return Recording(path, listing, K, K_file, log, depth_unit)
