"""The world model on objects that it never trained on, beside a tuned filter, itself without memory, and no model."""

import argparse
import itertools
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.numpy import load_file
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.common import FIRST_SEED, MM, allegro, print_header, print_row
from benchmarks.depth_filter import Filter, filtered
from objslam import Hand, InputError, WorldModel, track
from objslam.core.mesh_files import mesh_files, read_mesh
from objslam.geometry.arrays import Array
from objslam.geometry.painted import Painted, simplified
from objslam.geometry.transforms import apply, invert
from objslam.io.linkages import read_linkage
from objslam.io.sources.poses import PoseLog
from objslam.lab.evaluation.track import track_error
from objslam.lab.hands.learning import misread
from objslam.lab.hands.palm import Palm, palm_of
from objslam.lab.hands.recording import recorded
from objslam.lab.hands.rollouts import Rollout, Turning, filmed, surface_of
from objslam.lab.hands.things import LENGTHS, handy
from objslam.lab.hands.turning import turned
from objslam.lab.hands.wrist_depth import spoilt
from objslam.lab.simulation.things import OTHER_KINDS, make_thing
from objslam.perception.pose.model import onboard
from objslam.perception.world.model import SHIPPED, Estimate
from objslam.perception.world.network import MOTION
from objslam.perception.world.rig import RATE

MEMORYLESS = Path(__file__).with_name("world_model_without_memory.safetensors")
SHARED = Path(__file__).parents[2] / "shared/data/meshes"
STEPS, WORST = 60, 0.03  # a pixel's error counts as no more than that, and a pixel without depth as that
INPUTS = {"all inputs": (True, True), "no contacts": (True, False), "no depth": (False, True)}


class Trial(NamedTuple):
    thing: Painted
    turning: Turning
    truth: Rollout
    depth: Array
    contacts: Array


def trials(palm: Palm, gaits: Array, files: list[Path], first: int) -> Iterator[tuple[int, Trial]]:
    """Those in which the object stays for two seconds."""
    for seed in itertools.count(10**6 + first):
        rng = np.random.default_rng(seed)
        if files:
            painted = read_mesh(files[rng.integers(len(files))])
        else:
            mesh = make_thing(rng, str(rng.choice(OTHER_KINDS)), 60_000).mesh
            painted = Painted(mesh, (140 + 90 * np.sin(mesh.vertices @ rng.normal(0, 90, (3, 3)))).astype(np.float32))
        thing = handy(painted, palm.rig.size * rng.uniform(*LENGTHS), 1 / 70)
        if len((turning := turned(palm, gaits, simplified(thing, 0.003).mesh, seed, STEPS)).joints) > 2 * RATE + 3:
            truth = filmed(palm.rig, turning, seed)
            torch.manual_seed(seed)
            clean, mask, contacts = (torch.from_numpy(x)[None] for x in (truth.depth, truth.mask, truth.contacts))
            depth = spoilt(clean.float(), mask, palm.rig.range)[0].numpy()
            yield seed, Trial(thing, turning, truth, depth, misread(contacts)[0].numpy() > 0)


def depth_error(depths: Array, trial: Trial) -> float:
    own = trial.truth.mask & ~trial.truth.dropped[:, None, None]
    return float(np.abs(depths[own] - trial.truth.depth[own]).clip(0, WORST).mean()) * MM


def best_filter(tuning: list[Trial], far: float) -> Filter:
    """One setting at a time, twice over."""

    def error(settings: Filter) -> float:
        return float(np.mean([depth_error(filtered(x.depth, x.truth.hand, far, settings), x) for x in tuning]))

    best = Filter()
    for name, values in 2 * list(Filter.choices().items()):
        best = min((best._replace(**{name: value}) for value in values), key=error)
    return best


def estimates(model: WorldModel, trial: Trial, sees: bool, feels: bool, remembers: bool = True) -> list[Estimate]:
    model.reset()
    step, truth = model.step if remembers else model.peek, trial.truth
    rows = zip(trial.depth, truth.joints, trial.contacts, truth.action, strict=True)
    return [step(depth if sees else None, q, on if feels else None, action) for depth, q, on, action in rows]


def errors(found: list[Estimate], trial: Trial, size: float) -> dict[str, float]:
    """The object's frame is the true one at the first step. Without memory, nothing knows how far it has turned."""
    held, true, points = ~trial.truth.dropped, trial.turning.T_root_object, surface_of(trial.turning.mesh)
    poses, first = np.array([each.T_root_object for each in found]), true[0].copy()
    first[:3, 3] = 0
    moved = [apply(invert(T) @ estimate @ first, points[:200]) for T, estimate in zip(true, poses, strict=True)]
    gaps = poses[:, :3, 3] - true[:, :3, 3]
    turning = (np.array([each.velocity[:3] for each in found]) - trial.truth.motion[:, :3] * MOTION[:3] * RATE)[1:]
    shapes = np.array([each.shape for each in found]) - size * trial.truth.shape.reshape(len(found), -1, 3)
    turns = Rotation.from_matrix(poses[:, :3, :3] @ first[:3, :3] @ true[:, :3, :3].swapaxes(1, 2))
    own = trial.truth.mask & held[:, None, None]
    depth_gaps = np.abs(np.array([each.object_depth for each in found]) - trial.truth.depth)[own]
    return {
        "depth": depth_error(np.array([each.depth for each in found]), trial),
        "object's depth": float(depth_gaps.clip(0, WORST).mean()) * MM,
        "ADD-S": float(KDTree(points).query(moved)[0][held].mean()) * MM,
        "position": float(np.linalg.norm(gaps, axis=1)[held].mean()) * MM,
        "turn, °": float(np.degrees(turns.magnitude()[held].mean())),
        "turning, °/s": float(np.degrees(np.linalg.norm(turning, axis=1)[held[1:]].mean())),
        "shape": float(np.linalg.norm(shapes, axis=2)[held].mean()) * MM,
        "contacts right": float(((np.array([each.contacts for each in found]) > 0.5) == trial.truth.contacts).mean()),
        "depth in 2σ": float((depth_gaps < 2 * np.array([each.depth_sigma for each in found])[own]).mean()),  # noqa: RUF001
        "position in 2σ": float((np.abs(gaps) < 2 * np.array([x.pose_sigma[3:] for x in found]))[held].mean()),  # noqa: RUF001
    }


def drop_auc(found: list[list[Estimate]], tried: list[Trial]) -> float:
    """The chance that a step shortly before a drop is given a higher probability than one that is not."""
    held = np.concatenate([~each.truth.dropped for each in tried])
    chances = np.array([each.drop for steps in found for each in steps])[held]
    dropping = np.concatenate([each.truth.dropping for each in tried])[held]
    return float((chances[dropping, None] > chances[~dropping]).mean()) if dropping.any() else np.nan


def step_milliseconds(model: WorldModel, trial: Trial, sees: bool, feels: bool) -> float:
    start = time.process_time()
    estimates(model, trial, sees, feels)
    return MM * (time.process_time() - start) / len(trial.depth)


class Blind(WorldModel):
    def seen_as(self, *given: object) -> Array:
        return np.zeros((self.camera.height, self.camera.width), np.float32)


def track_errors(palm: Palm, weights: Path, seed: int, trial: Trial, has_mesh: bool) -> dict[str, tuple[float, float]]:
    """ADD-S in millimetres, and the share of frames that are lost; NaN where the tracker cannot start."""
    frames, joints, contacts, truth = recorded(palm.rig, trial.turning, trial.thing, seed)
    hand, known, found = Hand(allegro(), joints), onboard(trial.thing) if has_mesh else None, {}
    for name, (sees, feels) in {"without": (False, False), **INPUTS}.items():
        model = None if name == "without" else (WorldModel if sees else Blind)(weights)
        try:
            with tempfile.TemporaryDirectory() as out:
                poses = track(
                    frames, out, known, hand=hand, world_model=model, contacts=contacts if feels else None
                ).poses
        except InputError:
            found[name] = np.nan, np.nan
            continue
        log = PoseLog(name, truth.times, [each.T_world_object for each in poses])
        error = MM * float(track_error(log, truth, trial.thing.mesh, has_mesh).add_s.mean())
        found[name] = error, float(np.mean([each.state == "lost" for each in poses]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, default=SHARED, help="its ycb_ and gso_ scans; procedural without any")
    parser.add_argument("--weights", type=Path, default=SHIPPED)
    parser.add_argument("--memoryless", type=Path, default=MEMORYLESS)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--tracks", type=int, default=8, help="every other one has the object's mesh")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    files = (
        [x for x in mesh_files(arguments.meshes) if x.name[:3] in ("ycb", "gso")] if arguments.meshes.is_dir() else []
    )
    model, memoryless = WorldModel(arguments.weights), WorldModel(arguments.memoryless)
    palm, gaits = palm_of(read_linkage(allegro(), visual=True), "Allegro"), load_file(arguments.weights)["gaits"]
    seeded = list(itertools.islice(trials(palm, gaits, files, 1000 * arguments.seed), arguments.trials))
    tried, size, far = [each for _, each in seeded], palm.rig.size, palm.rig.range + 1.5 * palm.rig.size
    settings = best_filter(tried[:10], far)
    plain = float(np.mean([depth_error(filtered(x.depth, x.truth.hand, far, settings), x) for x in tried]))
    print(f"{len(tried)} trials on {len(files) or 'no'} scans. The best filter is off by {plain:.2f} mm: {settings}")

    rows, results = {}, {}
    for (name, inputs), remembers in itertools.product(INPUTS.items(), (True, False)):
        found = [estimates(model if remembers else memoryless, each, *inputs, remembers) for each in tried]
        each = [errors(*pair, size) for pair in zip(found, tried, strict=True)]
        row = {key: float(np.mean([x[key] for x in each])) for key in each[0]} | {"drop AUC": drop_auc(found, tried)}
        rows[name + ", no memory" * (not remembers)] = row
    print_header("lengths in mm", *row)
    for name, row in rows.items():
        print_row(name, *row.values())

    tracks = [
        track_errors(palm, arguments.weights, *each, k % 2 == 0) for k, each in enumerate(seeded[: arguments.tracks])
    ]
    print_header("track's ADD-S in mm, and frames lost", "without", *INPUTS)
    for k, tracked in enumerate(tracks):
        print_row("no mesh" if k % 2 else "mesh", *(f"{error:.2f}, {lost:.0%}" for error, lost in tracked.values()))
    started = [row for row in tracks if np.isfinite(list(row.values())).all()]
    for name, inputs in INPUTS.items():
        row, without = rows[name], rows[f"{name}, no memory"]
        results[name] = {
            "depth_ratio": row["depth"] / plain,
            "pose_ratio": row["ADD-S"] / without["ADD-S"],
            "step_ms": float(np.median([step_milliseconds(model, each, *inputs) for each in tried[:5]])),
            "track_ratio": sum(x[name][0] for x in started) / sum(x["without"][0] for x in started)
            if started
            else None,
        }
    results = {name: {key: x and round(x, 3) for key, x in row.items()} for name, row in results.items()}
    print(json.dumps(results.pop("all inputs") | {name.replace(" ", "_"): row for name, row in results.items()}))


if __name__ == "__main__":
    main()
