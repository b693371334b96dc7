"""A whole run, to and from its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from objslam.config import Config
from objslam.errors import InputError
from objslam.export.report import report
from objslam.export.run_folder import replacing_run
from objslam.model.object_map import ObjectMap
from objslam.slam import Result
from objslam.sources import open_recording
from objslam.sources.folder import DEPTH_UNIT, write_folder
from objslam.sources.tables import read_poses, write_poses
from objslam.sources.touches import read_touches, write_touches

STAGES = ("tracking", "mapping", "finishing")


@dataclass(frozen=True, eq=False)
class Run(Result):
    config: Config
    source: str  # its name
    skipped: int  # corrupt frames
    interrupted: bool
    loop_seconds: float

    @property
    def stats(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "frames": len(self.times) + self.lost,
            "tracked": len(self.times),
            "lost": self.lost,
            "skipped": self.skipped,
            "keyframes": len(self.keyframes),
            "objects": len(self.map.objects),
            "presses": len(self.presses),
            "presses_near_no_object": sum(press.object_id is None for press in self.presses),
            "interrupted": self.interrupted,
            "loop_seconds": self.loop_seconds,
        } | {f"{stage}_seconds": self.seconds[stage] for stage in STAGES}

    def save(self, out: Path) -> None:
        with replacing_run(out) as folder:
            self.map.save(folder)
            write_poses(folder / "trajectory.txt", self.times, self.poses)
            write_folder(folder / "keyframes", self.keyframes)
            if self.presses:
                write_touches(folder / "touches.csv", self.presses)
            (folder / "stats.json").write_text(json.dumps(self.stats, indent=1))
            (folder / "config.json").write_text(self.config.model_dump_json(indent=1), encoding="utf-8")
            (folder / "report.html").write_text(report(self, self.stats), encoding="utf-8", errors="replace")

    @classmethod
    def load(cls, folder: Path) -> "Run":
        object_map, config = ObjectMap.load(folder), Config.load(folder / "config.json")
        recording = open_recording(folder / "keyframes", depth_unit=DEPTH_UNIT)
        keyframes, path = [recording.read(files) for files in recording.files], read_poses(folder / "trajectory.txt")
        try:
            stats = json.loads((folder / "stats.json").read_bytes())
            kept = {name: stats[name] for name in ("lost", "source", "skipped", "interrupted", "loop_seconds")}
            seconds, touched = {stage: stats[f"{stage}_seconds"] for stage in STAGES}, stats["presses"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / 'stats.json'}: cannot be read ({error!r}); restore it") from error
        presses, poses = read_touches(folder / "touches.csv") if touched else [], np.array(path.poses)
        return cls(object_map, path.times, poses, keyframes, presses=presses, seconds=seconds, config=config, **kept)
