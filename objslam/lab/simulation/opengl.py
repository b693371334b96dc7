"""Textured scenes drawn by pyrender, which shares no code with the rasteriser that training uses."""

import ctypes
import os
import sys
import weakref
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import trimesh
from PIL import Image

from objslam.core.mesh_files import simple_material
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.painted import PLAIN, linear
from objslam.geometry.planes import frame_on

T_OPENCV_OPENGL = np.diag([1.0, -1, -1, 1])
DEPTH_SAMPLE = (0.375, 0.875)  # where in a pixel its depth is taken: the first of the four standard samples


class OpenGlScene:
    def __init__(
        self, parts: list[trimesh.Trimesh], table: Array, table_size: float, light: Array, camera: Camera
    ) -> None:
        if sys.platform == "linux":
            os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
        if find_spec("triton"):  # torch imports it when it likes, and it crashes if Mesa's LLVM was loaded first
            import_module("triton")
        try:
            import pyrender
            from OpenGL.arrays import arraydatatype, ctypesparameters

            # pyrender pins a PyOpenGL that knows this type only by the name that it had before Python 3.12.
            reference = type(ctypes.byref(ctypes.c_int()))
            arraydatatype.GLOBAL_REGISTRY.register(ctypesparameters.CtypesParameterHandler(), [reference])

            self._renderer = pyrender.OffscreenRenderer(camera.width, camera.height)
        except Exception as error:  # PyOpenGL and EGL each have errors of their own
            raise InputError(
                f"pyrender cannot start ({error}); run `pip install pyrender` and `apt install libegl1"
                " libgl1 libgl1-mesa-dri`, or use --renderer builtin"
            ) from error
        weakref.finalize(self, self._renderer.delete)
        self._flags, self._scene = (
            pyrender.RenderFlags.SKIP_CULL_FACES,
            pyrender.Scene(bg_color=(0, 0, 0, 0), ambient_light=[0.4] * 3),
        )
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
        top = trimesh.Trimesh(np.column_stack([corners - 0.5, np.zeros(4)]) * table_size, [[0, 1, 2], [0, 2, 3]])
        grain = Image.fromarray(table.clip(0, 255).astype(np.uint8))
        top.visual = trimesh.visual.TextureVisuals(corners, trimesh.visual.material.SimpleMaterial(grain, [255] * 4))
        for part in [top, *parts]:
            self._scene.add(pyrender.Mesh.from_trimesh(_drawable(part), smooth=False))
        self._scene.add(
            pyrender.DirectionalLight(intensity=2.0),
            pose=frame_on(np.append(light / np.linalg.norm(light), 0), np.zeros(3)),
        )
        fx, fy, cx, cy = camera[:4]
        self._camera = self._scene.add(
            pyrender.IntrinsicsCamera(fx, fy, cx + DEPTH_SAMPLE[0], cy + DEPTH_SAMPLE[1], znear=0.05, zfar=10)
        )

    def draw(self, T_world_camera: Array) -> tuple[Array, Array]:
        """Radiance and depth."""
        self._scene.set_pose(self._camera, T_world_camera @ T_OPENCV_OPENGL)
        colour, depth = self._renderer.render(self._scene, self._flags)
        return colour.astype(np.float32), depth


def _drawable(part: trimesh.Trimesh) -> trimesh.Trimesh:
    """Opaque, with colours in the forms that pyrender takes for flat shading."""
    part = part.copy()
    if part.visual.kind == "texture":
        material = simple_material(part)
        if part.visual.uv is not None and material.image is not None:
            part.visual.material = trimesh.visual.material.SimpleMaterial(material.image.convert("RGB"), [255] * 4)
            return part
        part.visual = trimesh.visual.ColorVisuals(part, face_colors=material.main_color)
    colours = np.array(part.visual.face_colors[:, :3] if part.visual.kind else [[PLAIN] * 3])
    part.visual = trimesh.visual.ColorVisuals(part, face_colors=linear(np.broadcast_to(colours, (len(part.faces), 3))))
    return part
