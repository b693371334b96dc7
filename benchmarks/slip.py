"""Slip and shear: their onset in simulation, real grasps, and the time of a frame."""

import argparse
import csv
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import FIRST_SEED, MM, print_header, print_row
from objslam.core.contact import SLIPPING
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import face_normals, unit
from objslam.io.sources.clips import clips_in, slipped_in
from objslam.lab.simulation.gel import Gel
from objslam.lab.simulation.things import OTHER_KINDS, make_thing
from objslam.lab.training.tactile import calibrate_simulated
from objslam.perception.touch.feeling import Feeler

STILL, AFTER, WITHIN = 4, 6, 3  # frames before the pull, after slip begins, and by which it should be noticed


def _milliseconds(function: Callable[[Array], object], images: list[Array]) -> float:
    stamps = [time.process_time()]
    for image in images:
        function(image)
        stamps.append(time.process_time())
    return MM * float(np.median(np.diff(stamps)))


def onset_row(markers: bool, count: int) -> None:
    """Things are pulled at 2 to 6 mm a second over gels that follow them for 0.3 to 0.8 mm."""
    delays, early, errors, times = [], [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        gel, rng = Gel(seed, markers), np.random.default_rng(seed)
        mesh, sensor = make_thing(rng, OTHER_KINDS[seed % len(OTHER_KINDS)], 100_000).mesh, calibrate_simulated(gel)
        face, grip, speed = rng.integers(len(mesh.faces)), rng.uniform(3e-4, 8e-4), rng.uniform(0.002, 0.006) / 30
        T = gel.aim(mesh, mesh.vertices[mesh.faces[face, 0]], unit(face_normals(mesh)[face]), rng.uniform(4e-4, 9e-4))
        shifts = np.arange(-STILL, grip / speed + AFTER).clip(0)[:, None] * speed * unit(rng.normal(size=2))
        images, shears, slid = zip(*gel.drag(mesh, T, shifts, grip), strict=True)
        feelings, onset = list(map(Feeler(sensor).feel, images)), slid.index(True)
        noticed = [each.slip > SLIPPING for each in feelings]
        delays.append([*noticed[onset:], True].index(True))
        early += noticed[:onset]
        errors.append(np.linalg.norm(feelings[onset].drag - shears[onset]) * MM)
        times.append([_milliseconds(each, list(images)) for each in (sensor.imprint, Feeler(sensor).feel)])
    timely = f"{sum(each < WITHIN for each in delays)} of {count}"
    name, medians = "with markers" if markers else "without", [np.median(errors), *np.median(times, axis=0)]
    print_row(name, float(np.median(delays)) + 1, timely, f"{np.mean(early):.1%}", *medians)


def real_row(folder: Path, background: Path | None) -> None:
    with (folder / "labels.csv").open() as file:
        labels = {row["clip"]: row["slipped"] == "1" for row in csv.DictReader(file)}
    found, true = np.array([(slipped_in(x, background), labels[x.name]) for x in clips_in(folder / "clips")]).T
    f1 = 2 * (found & true).sum() / (found.sum() + true.sum())
    print_row(folder.name, "yes" if background else "no", len(true), f1, (found & ~true).sum(), (true & ~found).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with real/touch/")
    parser.add_argument("--pulls", type=int, default=18)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if arguments.pulls:
        names = "median frame that notices", f"within {WITHIN}", "false alarms while it sticks", "shear error, mm"
        print_header("gel", *names, "depth, CPU ms", "with force and slip")
        for markers in (True, False):
            onset_row(markers, arguments.pulls)
    if arguments.data:
        print_header("real grasps", "background", "clips", "F1", "false alarms", "missed")
        for name, background in (("slip_lift", "background.jpg"), ("slip_shake", "backgrounds")):
            for given in ((folder := arguments.data / "real/touch" / name) / background, None):
                real_row(folder, given)


if __name__ == "__main__":
    main()
