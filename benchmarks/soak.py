"""How time and memory grow: over new ground with many objects, and over one table that keeps changing."""

import time
from collections.abc import Iterator

import numpy as np
import psutil
import typer

from benchmarks.common import MM, print_header, print_row
from objslam import Config, Frame, Slam
from objslam.geometry.arrays import Array
from objslam.lab.simulation.scene import TrueObject
from objslam.lab.simulation.stage import Stage, around, block, can

WIDTH, PARTS = 320, 5
STEP, IN_SIGHT = 0.1, 0.9  # metres: more than makes a keyframe; from the camera's target
CONFIG = Config(mapper_process=False, mapper_delay=0, detection_interval=0.05)


def _thing(rng: np.random.Generator, x: float, y: float) -> TrueObject:
    (width, depth, height), (red, green, blue) = rng.uniform(0.04, 0.1, 3), rng.uniform(30, 230, 3)
    if rng.random() < 0.5:
        return can(width / 2, height + 0.03, (x, y, 0), (red, green, blue))
    return block((width, depth, height), (x, y, 0), (red, green, blue))


def _middle(thing: TrueObject) -> Array:
    return np.asarray(thing.mesh.vertices.min(axis=0) + thing.mesh.vertices.max(axis=0)) / 2


def _soak(title: str, shots: Iterator[tuple[Frame, list[TrueObject]]], count: int) -> None:
    """Each shot comes with all that should be in the map by then."""
    print_header(title, "ms a frame", "GB", "keyframes kept", "objects", "true objects")
    seconds, truths, poses = list[float](), list[TrueObject](), list[Array]()
    with Slam(CONFIG) as slam:
        for done, (frame, truths) in enumerate(shots, 1):
            start = time.perf_counter()
            slam.process(frame)
            slam.wait()
            seconds.append(time.perf_counter() - start)
            poses += [] if frame.T_world_camera is None else [frame.T_world_camera]
            if done % (part := max(count // PARTS, 1)) == 0:
                sizes = map(str, (len(slam.history.keyframes), len(slam.map.objects), len(truths)))
                print_row(
                    f"{done} frames", 1000 * np.mean(seconds[-part:]), psutil.Process().memory_info().rss / 1e9, *sizes
                )
        start, result = time.perf_counter(), slam.finish()
    found = sum(result.map.distance(_middle(each)[None])[0] < 0 for each in truths)
    error = MM * np.linalg.norm(result.poses[:, :3, 3] - np.array(poses)[:, :3, 3], axis=1).max()
    print(f"\nFinished in {time.perf_counter() - start:.0f} s, with {len(result.map.objects)} objects.", end=" ")
    print(f"{found} of {len(truths)} true ones are in it, and the worst pose is {error:.1f} mm off.")


def _new_ground(keyframes: int, objects: int) -> Iterator[tuple[Frame, list[TrueObject]]]:
    rng, stage = np.random.default_rng(0), Stage(WIDTH)
    places = (np.arange(objects) + 0.5) * STEP * keyframes / objects
    things = [_thing(rng, rng.uniform(-0.08, 0.08), y) for y in places]
    for y in STEP * np.arange(keyframes):
        near = [thing for thing, place in zip(things, places, strict=True) if abs(place - y) < IN_SIGHT]
        yield stage.shoot(near, around(0, (0, y, 0.04))), things[: np.count_nonzero(places < y + 0.25)]


def _one_table(changes: int) -> Iterator[tuple[Frame, list[TrueObject]]]:
    """In turn, one of four things is swapped for another near its place."""
    rng, stage, corners = np.random.default_rng(0), Stage(WIDTH), 0.1 * np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    things = [_thing(rng, *corner) for corner in corners]
    for change in range(changes):
        things[change % 4] = _thing(rng, *corners[change % 4] + rng.uniform(-0.03, 0.03, 2))
        for _ in range(3):
            yield stage.shoot(things, around(0, elevation=60)), things


def main(keyframes: int = 2000, objects: int = 200, changes: int = 1000) -> None:
    if changes:
        _soak(f"{changes} changes", _one_table(changes), 3 * changes)
    if keyframes:
        _soak("new ground", _new_ground(keyframes, objects), keyframes)


if __name__ == "__main__":
    typer.run(main)
