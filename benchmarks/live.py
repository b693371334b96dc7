"""The live path: a scan played at 30 fps with the detector and the viewer on, and then a long run."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import typer

from benchmarks.common import WORK, print_header, print_row, recorded, simulators
from objslam import Address, Config, Frame, InputError, Slam, open_recording, run
from objslam.geometry.rig import Lens
from objslam.io.sources import open_folder
from objslam.io.sources.realsense import Optics, Shot
from objslam.io.sources.realsense_writer import RealSenseWriter
from objslam.lab.simulation.scene import FRAME_RATE
from objslam.lab.simulation.simulator import Simulator

EPOCH, D405_UNIT = 1.7e9, 0.0001
APPEARS_AT = 150


def _recording(simulator: Simulator) -> str:
    """The object nearest the camera at that moment is put down half-way through."""
    path, lens = WORK / f"live-{simulator.spec.seed}.db3", Lens(simulator.camera)
    if not path.exists():
        eye, scan = simulator.poses[APPEARS_AT, :3, 3], open_folder(recorded("scan", simulator))
        before = simulator.with_objects(
            sorted(simulator.objects, key=lambda o: np.linalg.norm(o.mesh.vertices[0] - eye))[1:]
        )
        writer = RealSenseWriter(path, Optics(lens, lens, np.eye(4), D405_UNIT, FRAME_RATE))
        for index, files in enumerate(scan.files):
            frame = before.frame(index) if index < APPEARS_AT else scan.read(files)
            writer.write(
                Shot(frame.colour, np.rint(frame.depth / D405_UNIT).astype(np.uint16), *[EPOCH + frame.time] * 2)
            )
        writer.close()
    return str(path)


def _played(simulator: Simulator) -> list[float]:
    eye, delays = simulator.poses[APPEARS_AT, :3, 3], list[float]()
    newcomer = min((each.mesh.vertices for each in simulator.objects), key=lambda x: np.linalg.norm(x[0] - eye))[::500]

    def watch(slam: Slam) -> None:
        index, pose = round((slam.status.time - EPOCH) * FRAME_RATE), slam.status.T_world_camera
        if index > APPEARS_AT and pose is not None and not delays:
            base = pose @ np.linalg.inv(simulator.poses[index]) @ [*newcomer[:, :2].mean(axis=0), 0, 1]
            if any(np.linalg.norm(item.T_world_object[:, 3] - base) < 0.03 for item in slam.map.objects):
                delays.append((index - APPEARS_AT) / FRAME_RATE)

    source, config = open_recording(_recording(simulator)), Config(real_time=True)
    result = run(source, WORK / "run", config, overwrite=True, view=Address(), on_frame=watch)
    tracked = 100 * len(result.times) / len(simulator)
    return [tracked, result.latency_p99_ms or np.nan, delays[0] if delays else np.nan, len(result.map.objects)]


def _planning_meanwhile(simulator: Simulator, asking: bool) -> list[float]:
    """Another thread asks for the grasps of one object after another, twice a second."""
    running, stop, milliseconds = list[Slam](), threading.Event(), list[float]()

    def ask() -> None:
        for count in itertools.count():
            if stop.wait(0.5):
                return
            if asking and running and (objects := running[0].map.objects):
                start = time.perf_counter()
                with suppress(InputError):  # it has just left the map
                    running[0].grasps(objects[count % len(objects)].id)
                    milliseconds.append(1000 * (time.perf_counter() - start))

    def watch(slam: Slam) -> None:
        running[:] = [slam]
        if slam.status.time - EPOCH > (len(simulator) - 10) / FRAME_RATE:
            stop.set()

    (asker := threading.Thread(target=ask, daemon=True)).start()
    source, config = open_recording(_recording(simulator)), Config(real_time=True)
    result = run(source, WORK / "run", config, overwrite=True, on_frame=watch)
    stop.set()
    asker.join()
    return [len(milliseconds), *np.percentile(milliseconds or [np.nan], (50, 95)), result.dropped]


def _to_and_fro(frames: int) -> Iterator[Frame]:
    """With fresh noise in each frame, so that no two are alike."""
    scan, rng = open_folder(recorded("scan", simulators("scan", 1)[0])), np.random.default_rng(0)
    kept, last = [replace(frame, masks=None) for frame in scan], len(scan) - 1
    noise = rng.normal(1, 0.002, (16, *kept[0].depth.shape)).astype(np.float32)
    for count in range(frames):
        frame = kept[last - abs(count % (2 * last) - last)]
        yield replace(frame, time=count / FRAME_RATE, depth=frame.depth * noise[rng.integers(len(noise))])


def _long_run(frames: int) -> None:
    print_header("tenth", "ms a frame", "memory, MB", "keyframes", "objects")
    me, start, tenth = psutil.Process(), time.perf_counter(), frames // 10
    with Slam() as slam:
        for count, frame in enumerate(_to_and_fro(frames), 1):
            slam.process(frame)
            if count % tenth == 0:
                memory = sum(each.memory_info().rss for each in [me, *me.children()]) / 1e6
                each_frame, start = 1000 * (time.perf_counter() - start) / tenth, time.perf_counter()
                print_row(
                    count // tenth, each_frame, f"{memory:.0f}", len(slam.history.keyframes), len(slam.map.objects)
                )


def main(seeds: int = 3, frames: int = 18_000) -> None:
    print_header("seed", "tracked, %", "latency at 99%, ms", "new object after, s", "objects of 10")
    for simulator in simulators("scan", seeds):
        print_row(simulator.spec.seed, *_played(simulator))
    print_header("seed", "calls of slam.grasps", "median, ms", "at 95%, ms", "frames dropped")
    for simulator, asking in itertools.product(simulators("scan", seeds), (False, True)):
        print_row(simulator.spec.seed, *_planning_meanwhile(simulator, asking))
    if frames:
        _long_run(frames)


if __name__ == "__main__":
    typer.run(main)
