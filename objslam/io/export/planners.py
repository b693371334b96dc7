"""MoveIt's .scene, GLB, and Contact-GraspNet's .npz."""

from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.painted import PLAIN, Painted, linear
from objslam.geometry.rasteriser import merge, rasterise
from objslam.geometry.transforms import invert, rigid
from objslam.io.export.scene import Scene

POINTS_EACH, POINTS_AROUND = 4000, 10_000
VIEW = Camera(600.0, 600.0, 319.5, 239.5, 640, 480)
T_GLTF_FRAME = rigid(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), np.zeros(3))  # glTF has y up
NEAREST_VIEW = 0.45  # Contact-GraspNet drops what is nearer than 0.2 m


def _parts(scene: Scene) -> list[tuple[int, str, Painted, Array]]:
    """Id (0 for the surroundings), name, mesh and pose."""
    fixed = {"support": scene.table, "obstacles": scene.obstacles}
    parts = [(0, name, Painted(x, np.full(x.vertices.shape, PLAIN)), np.eye(4)) for name, x in fixed.items() if x]
    return parts + [(item.id, item.name, item.shown, item.T_frame_object) for item in scene.items]


def write_moveit(scene: Scene, folder: Path) -> None:
    with (folder / "scene.scene").open("w", encoding="utf-8", newline="\n") as file:

        def write(rows: object, form: str = "%.6f") -> None:
            np.savetxt(file, np.atleast_2d(np.asarray(rows)), form)

        file.write("objslam\n")
        for _, name, ((vertices, faces), colours), T in _parts(scene):
            file.write(f"* {name}\n")
            write(T[:3, 3])
            write(Rotation.from_matrix(T[:3, :3]).as_quat(), "%.9f")
            file.write(f"1\nmesh\n{len(vertices)} {len(faces)}\n")
            write(vertices)
            write(faces, "%d")
            file.write("0 0 0\n0 0 0 1\n")
            write([*colours.mean(axis=0) / 255, 1])
            file.write("0\n")
        file.write(".\n")


def write_glb(scene: Scene, folder: Path) -> None:
    whole = trimesh.Scene()
    for _, name, (mesh, colours), T in _parts(scene):
        shown = trimesh.Trimesh(*mesh, vertex_colors=linear(colours), process=False)
        whole.add_geometry(shown, name, name, transform=T_GLTF_FRAME @ T)
    whole.export(folder / "scene.glb", include_normals=True)


def write_graspnet(scene: Scene, folder: Path) -> None:
    """Points all round each object; and a depth image of the completed scene, which is what takes a segmap."""
    ids, placed = zip(*((number, painted.moved(T)) for number, _, painted, T in _parts(scene)), strict=True)
    clouds = []
    for number, (mesh, colours) in zip(ids, placed, strict=True):
        count = POINTS_EACH if number else POINTS_AROUND
        points, faces = trimesh.sample.sample_surface(trimesh.Trimesh(*mesh, process=False), count, seed=0)
        clouds.append(
            (points.astype(np.float32), colours[mesh.faces[faces, 0]].astype(np.uint8), np.full(count, number))
        )
    xyz, xyz_color, segment_ids = map(np.concatenate, zip(*clouds, strict=True))
    np.savez_compressed(folder / "scene.npz", xyz=xyz, xyz_color=xyz_color, segment_ids=segment_ids)

    # From where the camera last looked, aimed at the objects and far enough back to hold them all.
    T, objects = scene.T_frame_camera, xyz[segment_ids > 0] if scene.items else xyz
    middle = (objects.min(axis=0) + objects.max(axis=0)) / 2
    distance = max(NEAREST_VIEW, 2.7 * float(np.linalg.norm(objects - middle, axis=1).max()))
    T = rigid(T[:3, :3], middle - distance * T[:3, 2])
    mesh, owner = merge([each.mesh for each in placed])
    raster = rasterise(mesh, invert(T), VIEW)
    rgb = raster.interpolate(mesh, np.vstack([each.colours for each in placed])).astype(np.uint8)
    segmap = np.append(np.array(ids)[owner], 0)[raster.face]
    images = {"depth": raster.depth, "K": VIEW.matrix, "segmap": segmap, "rgb": rgb[..., ::-1], "T_frame_camera": T}
    np.savez_compressed(folder / "view.npz", allow_pickle=False, **images)
