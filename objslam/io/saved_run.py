"""A whole run, to and from its folder."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from objslam.config import Config
from objslam.core import portraits
from objslam.core.frame import Frame
from objslam.core.map_object import MapObject
from objslam.core.motion import Event, UnusedMask
from objslam.core.object_map import ObjectMap, inside, read_consistently
from objslam.core.result import Result
from objslam.core.sensor import USUAL_NOISE, SensorModel
from objslam.core.tools import GRIPPERS, Gripper, Tool
from objslam.errors import InputError
from objslam.geometry.threads import on_both_cores
from objslam.io.destination import claimed
from objslam.io.report import report
from objslam.io.run_folder import link, replacing_run
from objslam.io.sources import open_folder
from objslam.io.sources.folder import DEPTH_UNIT, write_folder
from objslam.io.sources.poses import read_poses, write_poses
from objslam.io.sources.touches import read_touches, write_touches
from objslam.planning.grasps import Grasps
from objslam.planning.planner import Planner
from objslam.planning.questions import ANYWHERE, Questions
from objslam.planning.reach import Reach
from objslam.planning.views import Keyframes

TICK = 0.001
STAGES = ("tracking", "mapping", "finishing")
KEPT = ("skipped", "dropped", "interrupted", "anchored", "robot_disagreement", "latency_p99_ms", "loop_seconds")
# Format version 1 has the presets' sizes as they were thought to be.
FIRST_PRESETS: dict[Tool, str] = {
    Gripper(
        finger_width=0.018, finger_thickness=0.012, finger_length=0.046, pad_length=0.018, palm=(0.204, 0.063, 0.066)
    ): "panda",
    Gripper(
        opening=0.085,
        finger_width=0.022,
        finger_thickness=0.02,
        finger_length=0.05,
        pad_length=0.037,
        palm=(0.15, 0.075, 0.1),
    ): "robotiq-2f-85",
}


@dataclass(frozen=True, eq=False)
class Run(Result, Questions):
    config: Config
    source: str  # its name
    interrupted: bool
    loop_seconds: float
    skipped: int = 0  # corrupt frames
    dropped: int = 0  # frames that a live run had no time for
    latency_p99_ms: float | None = None
    lost_at_end: bool = False  # its latest frame got no pose
    folder: Path | None = None  # where it was saved

    @property
    def stats(self) -> dict[str, Any]:
        tracked = len(self.times) + sum(len(times) for times, _ in self.other_paths.values())
        return {
            "source": self.source,
            "frames": tracked + self.lost,
            "tracked": tracked,
            "lost": self.lost,
            "lost_at_end": self.lost_at_end,
            "keyframes": len(self.keyframes),
            "objects": len(self.map.objects),
            "presses": len(self.presses),
            "presses_near_no_object": sum(press.object_id is None for press in self.presses),
            "other_cameras": list(self.other_paths),
            "unused_masks": [each._asdict() for each in self.unused_masks],
            **{name: getattr(self, name) for name in KEPT},
            **{f"{stage}_seconds": self.seconds[stage] for stage in STAGES},
        }

    def grasps(
        self, gripper: Tool | str | None = None, count: int = 10, only: int | None = None, reach: Reach = ANYWHERE
    ) -> list[Grasps]:
        """For each object, or the one with that id, up to `count` grasps, best first."""
        planner, tool = self._planner(), self._tool(gripper)
        numbers = [item.id for item in self.map.objects] if only is None else [only]
        return on_both_cores(lambda number: planner.grasps(number, tool, count, reach), numbers)

    def _planner(self) -> Planner:
        return self._prepared

    @cached_property
    def _prepared(self) -> Planner:
        labels = {n: x.masks.labels if x.masks else np.zeros(x.depth.shape, int) for n, x in enumerate(self.keyframes)}
        poses = np.array([x.T_world_camera for x in self.keyframes]).reshape(-1, 4, 4)
        keyframes = Keyframes(dict(enumerate(self.keyframes)), labels, poses)
        return Planner(self.map, keyframes, self.presses, self.robot_disagreement)

    def save(self, out: Path | str, overwrite: bool = False) -> None:
        with claimed(Path(out), overwrite), replacing_run(Path(out), final=True) as folder:
            self._write(folder, set())
            (folder / "report.html").write_text(report(self, self.stats), encoding="utf-8", errors="replace")

    def save_checkpoint(self, out: Path, earlier: tuple[Path, "Run"] | None) -> Path:
        """Images that the checkpoint before has too are linked, so that the cost does not grow with the run."""
        with replacing_run(out, final=False) as folder:
            shared = set(self._shared_images(earlier[1])) if earlier and earlier[0].is_dir() else set()
            for name in shared:
                assert earlier
                link(earlier[0] / "keyframes" / name, folder / "keyframes" / name)
            self._write(folder, shared)
        return folder

    def _shared_images(self, earlier: "Run") -> Iterator[str]:
        for index, (old, new) in enumerate(zip(earlier.keyframes, self.keyframes, strict=False)):
            if old.depth is new.depth:  # those after a dropped keyframe move up
                yield from (f"{kind}/{index:06d}.png" for kind in ("rgb", "depth"))
            if old.masks and new.masks and old.masks.labels is new.masks.labels:
                yield f"masks/{index:06d}.png"

    def _write(self, folder: Path, images_written: set[str]) -> None:
        with ThreadPoolExecutor(1) as beside:
            images = beside.submit(
                write_folder, folder / "keyframes", _in_time_order(self.keyframes), ".png", images_written
            )
            self.map.save(folder)
            images.result()
        write_poses(folder / "trajectory.txt", self.times, self.poses)
        for number, path in enumerate(self.other_paths.values(), 2):
            write_poses(folder / f"trajectory-{number}.txt", *path)
        (folder / "events.json").write_text(json.dumps([each._asdict() for each in self.events], indent=1))
        if self.presses:
            write_touches(folder / "touches.csv", self.presses)
        (folder / "stats.json").write_text(json.dumps(self.stats, indent=1))
        (folder / "config.json").write_text(self.config.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Run":
        return read_consistently(folder, lambda document: cls._read(folder, document))

    @classmethod
    def _read(cls, run_folder: Path, document: dict[str, Any]) -> "Run":
        object_map = ObjectMap.from_document(run_folder, document)
        folder = inside(run_folder, document.get("checkpoint", "."))
        config, recording = Config.load(folder / "config.json"), open_folder(folder / "keyframes", DEPTH_UNIT)
        keyframes = [recording.posed(recording.read(files)) for files in recording.files]
        if first_version := document["format_version"] == 1:
            keyframes = [replace(each, sensor=SensorModel(noise=config.depth_noise)) for each in keyframes]
            object_map = replace(object_map, objects=tuple(_portrayed(x, keyframes) for x in object_map.objects))
            # It wrote the usual noise as if the user had set it.
            config = config.model_copy(update={"depth_noise": None} if config.depth_noise == USUAL_NOISE else {})
            if config.gripper in FIRST_PRESETS:
                config = config.model_copy(update={"gripper": GRIPPERS[FIRST_PRESETS[config.gripper]]})
        try:
            stats = json.loads((folder / "stats.json").read_bytes())
            kept = {name: stats[name] for name in ("source", "lost", *KEPT)}
            seconds, touched = {stage: stats[f"{stage}_seconds"] for stage in STAGES}, stats["presses"]
            events = (
                [] if first_version else [Event(**each) for each in json.loads((folder / "events.json").read_bytes())]
            )
            unused, cameras = (
                [UnusedMask(**each) for each in stats.get("unused_masks", ())],
                stats.get("other_cameras", ()),
            )
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{folder / 'stats.json'}: cannot be read ({error!r}); restore it") from error
        presses, path = read_touches(folder / "touches.csv") if touched else [], read_poses(folder / "trajectory.txt")
        others = {name: read_poses(folder / f"trajectory-{number}.txt") for number, name in enumerate(cameras, 2)}
        return cls(
            object_map,
            path.times,
            np.array(path.poses),
            keyframes,
            presses=presses,
            seconds=seconds,
            other_paths={name: (each.times, np.array(each.poses)) for name, each in others.items()},
            events=events,
            unused_masks=unused,
            config=config,
            lost_at_end=bool(stats.get("lost_at_end")),
            folder=run_folder,
            **kept,
        )


def _portrayed(item: MapObject, keyframes: list[Frame]) -> MapObject:
    views = [(x.colour, x.masks.labels == item.id) for x in keyframes if x.masks and item.id in x.masks.categories]
    views.sort(key=lambda view: -int(view[1].sum()))
    return replace(item, portraits=tuple(portraits.portrait(*view) for view in views[: portraits.KEPT]))


def _in_time_order(keyframes: list[Frame]) -> list[Frame]:
    """A resumed run's clock may have started again, and two cameras may share a time. Those before are dated back."""
    ordered = list(keyframes)
    for i in reversed(range(len(ordered) - 1)):
        if ordered[i].time > ordered[i + 1].time - TICK / 2:
            ordered[i] = replace(ordered[i], time=ordered[i + 1].time - TICK)
    return ordered
