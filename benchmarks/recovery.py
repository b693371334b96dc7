"""Relocalising, following a scene that changes, and hand-eye calibration, on simulated scans."""

from dataclasses import replace
from itertools import product

import numpy as np
import typer

from benchmarks.common import MM, medians, print_header, print_row, recorded, simulators
from objslam import Config, Frame, ObjectMap, Slam
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import about_z, apply, exp, invert, rigid, turn
from objslam.io.sources import open_folder
from objslam.io.sources.recording import Recording
from objslam.lab.evaluation.scan import score_scan
from objslam.lab.evaluation.trajectory import trajectory_error
from objslam.lab.simulation.robot import tool_log
from objslam.lab.simulation.scene import FRAME_RATE, TrueObject
from objslam.lab.simulation.simulator import Simulator
from objslam.runtime.calibration import calibrate_hand_eye

MAPPED, JUMP, CHANCES, DARK_SECONDS = 45, 75, 10, 2.0  # 75 frames are 60 degrees
STARTS = [(0, 1), (80, 1), (160, 1), (299, -1), (200, -1)]  # with the direction of travel
WRONG_POSITION, WRONG_TURN = 0.02, np.radians(2)
CHANGE_AT, SHIFT, RIGHT_WITHIN = 150, 0.1, 0.004
T_TOOL_CAMERA, ROBOT_NOISE, CLOCK_OFFSET = exp(np.array([0.1, -0.2, 1.5, 0.03, -0.06, 0.04])), 0.0005, 0.04


def relocalised(recording: Recording, truth: Array, start: int, step: int) -> tuple[int, int, float]:
    """The frames that it took (0 for never), the wrong poses, and the first pose's error."""
    before = range(start, start + step * MAPPED, step)
    after, found = range(before[-1] + step * JUMP, before[-1] + step * (JUMP + CHANCES), step), []
    with Slam(Config(mapper_process=False, code_only=True)) as slam:
        for count, index in enumerate([*before, *after]):
            frame = replace(recording.read(recording.files[index]), time=count / FRAME_RATE)
            if count == MAPPED:
                for dark in np.arange(0, DARK_SECONDS, 1 / FRAME_RATE):
                    slam.process(Frame(frame.time + dark, 0 * frame.colour, 0 * frame.depth, frame.camera))
                T_world_truth = slam.history.poses(slam.state)[-1] @ invert(truth[before[-1]])
            pose = slam.process(replace(frame, time=frame.time + DARK_SECONDS * (count >= MAPPED)))
            if count >= MAPPED and pose is not None:
                error = invert(T_world_truth @ truth[index]) @ pose
                found.append((count - MAPPED + 1, float(np.linalg.norm(error[:3, 3])), turn(error)))
    wrong = sum(shift > WRONG_POSITION or angle > WRONG_TURN for _, shift, angle in found)
    return (found[0][0], wrong, found[0][1]) if found else (0, 0, np.nan)


def _shifted(item: TrueObject, others: list[TrueObject]) -> TrueObject:
    """Turned, and moved to the freest place at that distance."""
    middle, crowd = (
        np.append(item.mesh.vertices[:, :2].mean(axis=0), 0),
        np.vstack([o.mesh.vertices[::50] for o in others]),
    )
    places = [middle + apply(about_z(angle), np.array([SHIFT, 0, 0])) for angle in np.arange(0, 2 * np.pi, 0.2)]
    place = max(places, key=lambda each: np.linalg.norm((crowd - each)[:, :2], axis=1).min())
    return item.moved(rigid(None, place) @ about_z(1.0) @ rigid(None, -middle))


def _ids(object_map: ObjectMap, truths: list[TrueObject]) -> list[int | None]:
    gaps = [
        {o.id: np.abs(o.distance(truth.mesh.vertices[::100])).mean() for o in object_map.objects} for truth in truths
    ]
    return [min(each, key=each.__getitem__) if min(each.values()) < RIGHT_WITHIN else None for each in gaps]


def _changed(simulator: Simulator, recording: Recording) -> list[float]:
    """The two objects nearest the camera are the ones moved and removed."""
    eye = simulator.poses[CHANGE_AT, :3, 3]
    removed, moved, *rest = sorted(simulator.objects, key=lambda each: np.linalg.norm(each.mesh.vertices[0] - eye))
    after, delay = simulator.with_objects([_shifted(moved, rest), *rest]), np.nan
    with Slam() as slam:
        for index, files in enumerate(recording.files):
            if index == CHANGE_AT:
                times = simulator.times[:index]
                T = trajectory_error(times, slam.history.poses(slam.state), times, simulator.poses, False).T_truth_run
                ids = _ids(slam.map.moved(T), [removed, moved])
            slam.process(recording.read(files) if index < CHANGE_AT else after.frame(index))
            if index > CHANGE_AT and np.isnan(delay) and ids[0] not in [item.id for item in slam.map.objects]:
                delay = (
                    (index - CHANGE_AT) / FRAME_RATE if _ids(slam.map.moved(T), after.objects[:1]) == ids[1:] else delay
                )
        result = slam.finish()
    score = score_scan(after, result.times, result.poses, [item.world_mesh for item in result.map.objects])
    return [delay, MM * score.trajectory.ate, MM * score.shapes[0].chamfer, len(score.shapes), score.spurious]


def _calibrated(simulator: Simulator, recording: Recording) -> list[float]:
    log = tool_log(simulator.times, simulator.poses, T_TOOL_CAMERA, ROBOT_NOISE, CLOCK_OFFSET)
    found = calibrate_hand_eye(recording, log)
    error = invert(T_TOOL_CAMERA) @ found.hand_eye.T_tool_camera
    errors = [np.linalg.norm(error[:3, 3]), turn(error), abs(found.hand_eye.clock_offset - CLOCK_OFFSET)]
    return list(np.array([*errors, *found[1:4]], float) * np.tile([MM, np.degrees(1), 1000], 2))


def main(seeds: int = 3) -> None:
    runs = {
        scene: [(each, open_folder(recorded(scene, each))) for each in simulators(scene, seeds)]
        for scene in ("scan", "plain", "mixed")
    }
    print_header("scene", "relocalised within 10 frames", "frames taken, most", "wrong poses", "error, mm")
    for scene, pairs in runs.items():
        trials = np.array([relocalised(files, each.poses, *start) for (each, files), start in product(pairs, STARTS)])
        found = f"{np.count_nonzero(trials[:, 0])}/{len(trials)}"
        print_row(scene, found, trials[:, 0].max(), trials[:, 1].sum(), MM * np.nanmedian(trials[:, 2]))
    print_header("seed", "map right after, s", "ATE, mm", "moved object's chamfer, mm", "found of 9", "spurious")
    for each, files in runs["scan"]:
        print_row(each.spec.seed, *_changed(each, files))
    print_header("error, mm", "degrees", "ms", "reported deviation, mm", "degrees", "ms")
    print_row(*medians(_calibrated(*pair) for pair in runs["scan"]))


if __name__ == "__main__":
    typer.run(main)
