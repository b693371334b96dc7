"""The peers, all Open3D's: RGB-D odometry or dense SLAM, a TSDF for each object from the true masks, and registration.

As a program it maps the folder that it is given, and prints its tracking time.
"""

import sys
import time
from contextlib import suppress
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
SLAM_VOXEL, MIN_PIXELS = 0.008, 300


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


def dense_slam(recording: Recording) -> tuple[Array, Array]:
    """Each frame is aligned to the volume of those before: slower than odometry, and more exact by hand."""
    slam, device, K = o3d.t.pipelines.slam, o3d.core.Device("CPU:0"), o3d.core.Tensor(recording.camera.matrix)
    model, size = slam.Model(SLAM_VOXEL, 16, 10_000, o3d.core.Tensor(np.eye(4)), device), recording.camera[:3:-1]
    seen, expected, T, times, poses = (
        slam.Frame(*size, K, device),
        slam.Frame(*size, K, device),
        np.eye(4),
        list[float](),
        [],
    )
    for index, frame in enumerate(recording):
        seen.set_data_from_image("depth", o3d.t.geometry.Image(frame.depth))
        seen.set_data_from_image("color", o3d.t.geometry.Image(frame.colour.astype(np.float32) / 255))
        with suppress(RuntimeError):  # the first frame, or too little overlap
            T = T @ model.track_frame_to_model(seen, expected, 1.0, MAX_DEPTH).transformation.numpy() if index else T
        model.update_frame_pose(index, o3d.core.Tensor(T))
        model.integrate(seen, 1.0, MAX_DEPTH)
        model.synthesize_model_frame(expected, 1.0, 0.1, MAX_DEPTH, enable_color=False)
        times.append(frame.time)
        poses.append(T)
    return np.array(times), np.array(poses)


def registered(mesh_points: Array, mesh_normals: Array, seen: Array, diameter: float) -> Array:
    """T_camera_mesh by FPFH, RANSAC and ICP."""
    registration, voxel, near = o3d.pipelines.registration, diameter / 25, o3d.geometry.KDTreeSearchParamHybrid
    whole, part = (o3d.geometry.PointCloud(o3d.utility.Vector3dVector(x.astype(float))) for x in (mesh_points, seen))
    whole.normals = o3d.utility.Vector3dVector(mesh_normals.astype(float))
    part.estimate_normals(near(2 * voxel, 100))
    part.orient_normals_towards_camera_location()
    clouds = [each.voxel_down_sample(voxel).normalize_normals() for each in (part, whole)]
    features = [registration.compute_fpfh_feature(each, near(5 * voxel, 100)) for each in clouds]
    checks = [
        registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        registration.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
    ]
    T = registration.registration_ransac_based_on_feature_matching(
        *clouds, *features, False, 1.5 * voxel, checkers=checks
    ).transformation
    for reach in (2 * voxel, voxel):
        T = registration.registration_icp(
            part, whole, reach, T, registration.TransformationEstimationPointToPlane()
        ).transformation
    return np.linalg.inv(T)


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
