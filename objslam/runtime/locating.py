"""Finding an object's pose from the frames of tactile sensors, into a folder."""

import heapq
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from objslam.core.files import locked, replace_bytes, replacing_file
from objslam.core.object_map import ObjectMap
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.painted import PLAIN, Painted
from objslam.io.run_folder import make_writable
from objslam.io.sources.poses import write_poses
from objslam.io.sources.tactile import REFRESH, OpenFinger, open_fingers
from objslam.perception.pose.model import load_model, onboard
from objslam.tracking.sliding import Location, Locator

FILES = "track.txt", "hypotheses.jsonl", "stats.json"
LISTED = 0.001  # the least weight of a hypothesis that is written


def locator_for(model: Path, unit: float = 1.0, object_id: int | None = None) -> Locator:
    """Of a mesh file, or of an object of the map in a run folder."""
    if not model.is_dir():
        if object_id is not None:
            raise InputError(f"{model}: is no run folder, so it has no object {object_id}; leave --object out")
        return Locator(load_model(model, unit))
    objects = ObjectMap.load(model).objects
    if len(chosen := [each for each in objects if object_id in (None, each.id)]) != 1:
        listed = ", ".join(f"{each.id} ({each.name})" for each in objects) or "none"
        raise InputError(f"{model}: say with --object which of its objects is touched: {listed}")
    mesh, sigma = chosen[0].mesh, float(np.median(chosen[0].surface.sigma))
    return Locator(onboard(Painted(mesh, np.full(mesh.vertices.shape, PLAIN, np.float32)), chosen[0].name), sigma)


def _of(finger: OpenFinger) -> Iterator[tuple[float, Array, OpenFinger]]:
    return ((now, image, finger) for now, image in finger.frames)


def _line(now: float, location: Location) -> str:
    hypotheses = [
        {"weight": round(weight, 4), "T_world_object": T.round(6).tolist(), "error": round(error, 6)}
        for weight, T, error in location.hypotheses
        if weight >= LISTED
    ]
    facts = {"time": now, "settled": location.settled, "error": round(location.error, 6), "hypotheses": hypotheses}
    return json.dumps(facts) + "\n"


def locate(tactile: Path, locator: Locator, out: Path, overwrite: bool = False) -> Location:
    """Ctrl-C ends it, as it must for live sensors. Whatever ends it, what was found until then is written."""
    if (out / "map.json").exists():
        raise InputError(f"{out}: holds a map, whose stats.json this would replace; name another folder")
    if not overwrite and (there := [name for name in FILES if (out / name).exists()]):
        raise InputError(f"{out / there[0]}: exists already; name another folder, or replace it with --overwrite")
    fingers, poses, lines = open_fingers(tactile), dict[float, Array](), dict[float, str]()
    make_writable(out)
    frames, start = set[float](), time.perf_counter()
    with locked(out):
        try:
            for now, image, finger in heapq.merge(*map(_of, fingers), key=lambda each: each[0]):
                frames.add(now)
                if not (imprint := finger.sensor.imprint(image)).contact.any():
                    finger.sensor.background.refresh(image, REFRESH)
                elif (T_world_tool := finger.poses.at(now)) is not None:
                    locator.add(finger.sensor, imprint, T_world_tool @ finger.T_tool_sensor, finger.sigma)
                if location := locator.location:
                    poses[now], lines[now] = location.T_world_object, _line(now, location)
        except KeyboardInterrupt:
            if not any(finger.live for finger in fingers):
                raise
        finally:
            for finger in fingers:
                finger.stop.set()
            if poses:
                _write(out, poses, lines, {"frames": len(frames), "loop_seconds": time.perf_counter() - start})
    if locator.location is None:
        raise InputError(f"{tactile}: no frame shows a contact; check each sensor's file and background")
    return locator.location


def _write(out: Path, poses: dict[float, Array], lines: dict[float, str], stats: dict[str, float]) -> None:
    with replacing_file(out / "track.txt") as partial:
        write_poses(partial, np.array(list(poses)), np.array(list(poses.values())))
    replace_bytes(out / "hypotheses.jsonl", "".join(lines.values()).encode())
    replace_bytes(out / "stats.json", json.dumps(stats, indent=1).encode())
