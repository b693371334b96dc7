"""What a run needs of a viewer."""

from collections.abc import Callable, Sequence
from typing import Protocol

from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera


class Display(Protocol):
    url: str

    def show_text(self, name: str, text: str) -> None: ...
    def show_image(self, name: str, image: Array) -> None: ...
    def show_camera(self, T_world_camera: Array | None, camera: Camera) -> None: ...
    def show_path(self, poses: Array) -> None: ...
    def show_objects(self, objects: Sequence[MapObject], support_plane: Array | None) -> None: ...


class Venue(Protocol):
    """Where a display will open. It is sent to the publisher's process."""

    def check(self) -> None: ...
    def open(self, on_save: Callable[[], None]) -> Display: ...
