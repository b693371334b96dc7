"""What a run needs of whatever shows it: the viewer, or ROS's topics."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.io.descriptions import warnings_of
from objslam.io.saved_run import Run

Save = Callable[[], str]  # writes the map so far, and says where; or raises InputError


class Standing(NamedTuple):
    """How a run is going, in words."""

    kind: Literal["well", "busy", "trouble", "ended"]
    headline: str
    detail: str = ""
    warnings: Sequence[str] = ()

    @classmethod
    def at_end(cls, run: Run, folder: Path, error: str = "") -> "Standing":
        detail = f"The map is in {folder.resolve()}; `objslam view` on that folder shows it again."
        failure = [f"The run failed: {error}"] if error else []
        return cls("ended", "Stopped early" if error else "Finished", detail, failure + warnings_of(run))


class Display(Protocol):
    url: str  # empty if it has none

    def show_standing(self, standing: Standing) -> None: ...
    def show_image(self, name: str, image: Array) -> None: ...
    def show_camera(self, name: str, T_world_camera: Array | None, camera: Camera) -> None: ...
    def show_run(self, run: Run) -> None: ...
    def close(self) -> None: ...


class Venue(Protocol):
    """Where displays will open. It is sent to the publisher's process."""

    def check(self) -> None: ...
    def open(self, save: Save) -> Sequence[Display]: ...
