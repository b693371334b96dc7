"""The peer: Open3D's RGB-D odometry, then a TSDF for each object from the true masks.

As a program it maps the folder that it is given, and prints its tracking time.
"""

import sys
import time
from pathlib import Path

import numpy as np
import open3d as o3d
from scipy import ndimage

from objslam import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.io.sources import open_folder
from objslam.io.sources.images import read_masks
from objslam.io.sources.recording import Recording

MAX_DEPTH, VOXEL, TRUNCATION = 3.0, 0.002, 3.0
MIN_PIXELS = 300


def _rgbd(frame: Frame) -> "o3d.t.geometry.RGBDImage":
    return o3d.t.geometry.RGBDImage(o3d.t.geometry.Image(frame.colour), o3d.t.geometry.Image(frame.depth))


def track(recording: Recording) -> tuple[Array, Array]:
    """Times and poses. Given poses are taken as they are."""
    K, times, poses, before = o3d.core.Tensor(recording.camera.matrix), [], [np.eye(4)], None
    for frame in recording:
        now = _rgbd(frame)
        if frame.T_world_camera is not None:
            poses.append(frame.T_world_camera)
        elif before is None:
            poses.append(poses[-1])
        else:
            step = o3d.t.pipelines.odometry.rgbd_odometry_multi_scale(
                now, before, K, depth_scale=1, depth_max=MAX_DEPTH
            )
            poses.append(poses[-1] @ step.transformation.numpy())
        before = now
        times.append(frame.time)
    return np.array(times), np.array(poses[1:])


def fuse(recording: Recording, poses: Array) -> list[Mesh]:
    K, volumes, files = o3d.core.Tensor(recording.camera.matrix), {}, sorted(recording.path.glob("truth/*.png"))
    for path in files:
        index, labels = int(path.stem), read_masks(path).labels
        depth, extrinsic = recording.read(recording.files[index]).depth, o3d.core.Tensor(np.linalg.inv(poses[index]))
        inner = labels * (ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)) * (depth > 0)
        for label in np.flatnonzero(np.bincount(inner.ravel())[1:] > MIN_PIXELS) + 1:
            if label not in volumes:
                volumes[label] = o3d.t.geometry.VoxelBlockGrid(
                    ["tsdf", "weight"], [o3d.core.float32] * 2, [1, 1], VOXEL, 8, 2000
                )
            view = o3d.t.geometry.Image(depth * (inner == label)), K, extrinsic, 1.0, MAX_DEPTH, TRUNCATION
            volumes[label].integrate(volumes[label].compute_unique_block_coordinates(*view), *view)
    surfaces = [volume.extract_triangle_mesh(0.5 if len(files) < 20 else 2.5) for volume in volumes.values()]
    meshes = [Mesh(s.vertex.positions.numpy().astype(float), s.triangle.indices.numpy()) for s in surfaces]
    return [mesh for mesh in meshes if len(mesh.faces)]


if __name__ == "__main__":
    source, start = open_folder(Path(sys.argv[1])), time.perf_counter()
    _, path = track(source)
    print(time.perf_counter() - start)
    fuse(source, path)
