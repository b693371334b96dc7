"""A map in the browser."""

import errno
import socket
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from objslam.core.map_object import MapObject
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import linear
from objslam.geometry.planes import frame_on
from objslam.geometry.rasteriser import merge
from objslam.io.grasps import GRASP_COLOUR
from objslam.io.pictures import sigma_colours, sigma_legend

PATH_POINTS = 2000
PATH_COLOUR, LOST_COLOUR = (35, 70, 105), (215, 50, 50)


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8080  # or the next free one

    def check(self) -> None:
        """viser would try a thousand ports on a host that is not this machine's."""
        try:
            family = socket.getaddrinfo(self.host, 0)[0][0]
            socket.create_server((self.host, 0), family=family).close()
        except OSError as error:
            cause = "not an address of this machine" if error.errno == errno.EADDRNOTAVAIL else error.strerror
            raise InputError(f"--host {self.host}: {cause}; use 127.0.0.1, or 0.0.0.0 to let others in") from error

    def open(self, on_save: Callable[[], None]) -> "Viewer":
        return Viewer(self, on_save)


def _placed(T: Array) -> dict[str, Any]:
    return {"wxyz": Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True), "position": T[:3, 3]}


class Viewer:
    """Names and messages go into text fields, never into markup."""

    def __init__(self, address: Address, on_save: Callable[[], None] | None = None) -> None:
        import viser

        address.check()
        with redirect_stdout(StringIO()):
            self._server = viser.ViserServer(*address, label="objslam", verbose=False)
        self.url = f"http://{address.host}:{self._server.get_port()}"
        self._scene, self._gui = self._server.scene, self._server.gui
        self._gui.configure_theme(show_logo=False, show_share_button=False, control_width="large")
        self._texts, self._images = self._gui.add_folder(None), self._gui.add_folder(None)
        self._gui.add_html(f"<div style='padding: 0 .8em'>Standard deviation{sigma_legend()}</div>")
        self._photographed = self._gui.add_checkbox("Colours as seen", False)
        self._photographed.on_update(lambda _: self._show_meshes(*self._shown.values()))
        if on_save is not None:
            self._gui.add_button("Save map").on_click(lambda _: on_save())
        self._handles: dict[str, Any] = {}
        self._shown: dict[int, MapObject] = {}
        self._aimed = False

    def show_text(self, name: str, text: str) -> None:
        if name not in self._handles:
            with self._texts:
                self._handles[name] = self._gui.add_text(name, text, disabled=True)
        self._handles[name].value = text

    def show_image(self, name: str, image: Array) -> None:
        if name in self._handles:
            self._handles[name].image = image
        else:
            with self._images:
                self._handles[name] = self._gui.add_image(image, label=name, format="jpeg")

    def show_camera(self, T_world_camera: Array | None, camera: Camera) -> None:
        """It stays where it was, in red, while it is lost."""
        if "camera" not in self._handles and T_world_camera is not None:
            view = 2 * np.arctan(camera.height / 2 / camera.fy), camera.width / camera.height
            self._handles["camera"] = self._scene.add_camera_frustum("/camera", *view, scale=0.05, thickness=0.002)
        if frustum := self._handles.get("camera"):
            frustum.color = LOST_COLOUR if T_world_camera is None else PATH_COLOUR
            if T_world_camera is not None:
                frustum.wxyz, frustum.position = _placed(T_world_camera).values()

    def show_path(self, poses: Array) -> None:
        if len(points := poses[:: len(poses) // PATH_POINTS + 1, :3, 3]) > 1:
            self._scene.add_line_segments(
                "/path", np.stack([points[:-1], points[1:]], 1), PATH_COLOUR, thickness=2, thickness_units="screen"
            )

    def show_objects(self, objects: Sequence[MapObject], support_plane: Array | None) -> None:
        """An object's mesh is sent again only if it is another mesh."""
        for number in self._shown.keys() - {item.id for item in objects}:
            self._handles.pop(f"/objects/{number}").remove()
            del self._shown[number]
        for item in objects:
            name, before = f"/objects/{item.id}", self._shown.get(item.id)
            if before is None:
                self._handles[name] = self._scene.add_frame(name, show_axes=False)
            if before is None or before.surface is not item.surface:
                self._show_meshes(item)
                top = (0, 0, item.mesh.vertices[:, 2].max() + 0.02)
                self._scene.add_label(f"{name}/label", f"{item.id} {item.name}", position=top)
            self._handles[name].wxyz, self._handles[name].position = _placed(item.T_world_object).values()
            self._shown[item.id] = item
        self.show_text("Objects", str(len(objects)))
        if objects and not self._aimed:
            self._aim(np.mean([item.T_world_object[:3, 3] for item in objects], axis=0), support_plane)

    def _show_meshes(self, *items: MapObject) -> None:
        for item in items:
            seen = item.surface.colours if self._photographed.value else None
            colours = linear(sigma_colours(item.surface.sigma) if seen is None else seen)
            mesh = trimesh.Trimesh(*item.mesh, vertex_colors=colours, process=False)
            self._scene.add_mesh_trimesh(f"/objects/{item.id}/mesh", mesh, cast_shadow=False, receive_shadow=False)

    def show_grasps(self, glyphs: dict[int, Mesh]) -> None:
        if "grasps" in self._handles:
            self._handles.pop("grasps").remove()
        if glyphs:
            mesh = merge(list(glyphs.values()))[0]
            self._handles["grasps"] = self._scene.add_mesh_simple(
                "/grasps", *mesh, color=GRASP_COLOUR, flat_shading=True
            )

    def close(self) -> None:
        with redirect_stdout(StringIO()):
            self._server.stop()

    def _aim(self, middle: Array, support_plane: Array | None) -> None:
        T = frame_on(np.array([0, 0, 1, -middle[2]]) if support_plane is None else support_plane, middle)
        self._scene.add_grid("/support", 1.2, 1.2, cell_size=0.05, section_size=0.25, **_placed(T))
        self._aimed, eye = True, middle + T[:3, :3] @ [0.45, -0.45, 0.5]
        views: list[Any] = [client.camera for client in self._server.get_clients().values()]
        for view in [self._server.initial_camera, *views]:
            view.position, view.look_at = eye, middle
